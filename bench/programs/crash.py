"""Looks up a key that is not there."""

AGES = {"ada": 36, "bob": 41}


def age_of(name: str) -> int:
    return AGES[name]


def report(names: list[str]) -> None:
    for name in names:
        print(name, "is", age_of(name))


if __name__ == "__main__":
    report(["ada", "zed"])
