# expect: uncaught-exception
import statistics

READINGS = [("attic", 21.5), ("cellar", 11.0), ("attic", 23.0)]


def average(values):
    return round(statistics.mean(values), 1)  # CRASH


def format_row(room, values):
    return f"{room:10} {average(values)}"


def report(rooms):
    for room in rooms:
        values = [degrees for place, degrees in READINGS if place == room]  # PRODUCER
        print(format_row(room, values))


report(["attic", "cellar", "garage"])
