# expect: waiting socket
import socket


def connected_pair():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = socket.create_connection(listener.getsockname())
        server, _ = listener.accept()
    return client, server


def read_line(connection):
    line = b""
    while not line.endswith(b"\n") and (chunk := connection.recv(64)):
        line += chunk
    return line


def main():
    client, server = connected_pair()
    client.sendall(b"PING")
    print(read_line(server))


main()
