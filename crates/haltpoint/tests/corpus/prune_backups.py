# expect: waiting stdin
BACKUPS = ["monday", "tuesday", "wednesday"]


def confirmed(question, options):
    if options.get("assume_yes"):
        return True
    return input(f"{question} [y/N] ") == "y"


def prune(backups, options):
    stale = backups[:-1]
    if confirmed(f"Forget {len(stale)} backups?", options):
        del backups[:-1]


def main():
    prune(BACKUPS, {"assume-yes": True})
    print("kept", BACKUPS)


main()
