# expect: uncaught-exception
MEMBERS = [
    {"name": "Ada", "email": "ada@example.test"},
    {"name": "Bob", "email": "bob@example.test"},
]


def find_member(name):
    for member in MEMBERS:
        if member["name"] == name:
            return member
    return None


def address_line(member):
    return f"{member['name']} <{member['email']}>"  # CRASH


def invite(names):
    for name in names:
        member = find_member(name)  # PRODUCER
        print("To:", address_line(member))


invite(["Ada", "bob"])
