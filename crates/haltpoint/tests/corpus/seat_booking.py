# expect: deadlock
import queue
import threading

seats_lock = threading.Lock()
payments_lock = threading.Lock()
both_started = threading.Barrier(2)
receipts = queue.Queue()


def book(seat):
    with seats_lock:
        both_started.wait()
        with payments_lock:  # WAITS
            receipts.put(f"booked {seat}")


def refund(seat):
    with payments_lock:
        both_started.wait()
        with seats_lock:  # WAITS
            receipts.put(f"refunded {seat}")


def print_receipts():
    while True:
        print(receipts.get())


def main():
    threading.Thread(target=print_receipts, daemon=True).start()
    clerks = [threading.Thread(target=book, args=("4A",)), threading.Thread(target=refund, args=("9C",))]
    for clerk in clerks:
        clerk.start()
    for clerk in clerks:
        clerk.join()


main()
