def score(rounds):
    """Scoring rounds in a row build a multiplier. A zero round should reset it."""
    total, combo, log = 0, 0, []
    for points in rounds:
        if points > 0:
            combo += 1
        total += points * combo
        # Keep the running total for the scoreboard.
        log.append(total)
    return total


if __name__ == "__main__":
    print(score([5, 3, 0, 4, 2, 0, 6]), "expected 25")
