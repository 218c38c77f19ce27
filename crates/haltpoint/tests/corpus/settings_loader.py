# expect: uncaught-exception
import json

TEXT = """\
// Written by the installer.
{"mirror": "https://example.test/packages", "retries": 3}
"""


def parse(text):
    return json.loads(text)  # CRASH


def load_settings(text):
    cleaned = "\n".join(line.split("//")[0] for line in text.splitlines())  # PRODUCER
    return {"retries": 1} | parse(cleaned)


def main():
    print(load_settings(TEXT)["mirror"])


main()
