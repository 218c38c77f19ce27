# expect: uncaught-exception
from dataclasses import dataclass


@dataclass
class Item:
    name: str
    cents: int
    quantity: int = 1


def apply_form(item, form):
    item.quantity = form.get("quantity", item.quantity)  # PRODUCER


def count_items(cart):
    count = 0
    for item in cart:
        count += item.quantity  # CRASH
    return count


def main():
    cart = [Item("tea", 450), Item("mug", 900)]
    apply_form(cart[1], {"quantity": "3"})
    print(count_items(cart), "items")


main()
