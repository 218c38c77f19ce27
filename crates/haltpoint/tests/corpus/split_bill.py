# expect: assertion
def split_evenly(cents, people):
    return {person: cents // len(people) for person in people}  # PRODUCER


def post(ledger, cents, shares):
    assert sum(shares.values()) == cents, "the shares must add up"  # CRASH
    for person, share in shares.items():
        ledger[person] = ledger.get(person, 0) + share


def main():
    ledger = {}
    for cents in (900, 1000):
        shares = split_evenly(cents, ["ada", "bob", "cy"])  # PRODUCER
        post(ledger, cents, shares)
    print(ledger)


main()
