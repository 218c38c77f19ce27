//! Sockets, and the processes that hold them.

use std::path::Path;

use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

const LISTENING: &str = "0A";

struct Socket {
    port: u16,
    peer_port: u16,
    is_listening: bool,
    user: u32,
    inode: String,
}

/// The kernel takes milliseconds to list each table, so the second is read only if need be.
fn sockets() -> impl Iterator<Item = Socket> {
    let parse = |line: &str| {
        let fields: Vec<&str> = line.split_whitespace().collect();
        let port = |at: usize| u16::from_str_radix(fields.get(at)?.rsplit(':').next()?, 16).ok();
        Some(Socket {
            port: port(1)?,
            peer_port: port(2)?,
            is_listening: *fields.get(3)? == LISTENING,
            user: fields.get(7)?.parse().ok()?,
            inode: format!("socket:[{}]", fields.get(9)?),
        })
    };
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(std::fs::read_to_string);
    tables.flat_map(move |table| table.lines().filter_map(parse).collect::<Vec<_>>())
}

fn open_files(pid: u32) -> Vec<String> {
    let entries = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some(std::fs::read_link(entry.path()).ok()?.to_str()?.into())).collect()
}

/// The ports that a process listens on.
pub fn of_process(pid: u32) -> Vec<u16> {
    let files = open_files(pid);
    let own = sockets().filter(|socket| socket.is_listening && files.contains(&socket.inode));
    own.map(|socket| socket.port).collect()
}

/// The paths of the Unix sockets that a process has bound.
pub fn sockets_of_process(pid: u32) -> Vec<String> {
    let files = open_files(pid);
    bound_paths().into_iter().filter(|(_, inode)| files.contains(inode)).map(|(path, _)| path).collect()
}

/// The path and the inode of each Unix socket that has a path.
fn bound_paths() -> Vec<(String, String)> {
    let parse = |line: &str| {
        let (fields, path) = line.split_once(" /")?;
        Some((format!("/{path}"), format!("socket:[{}]", fields.rsplit(' ').next()?)))
    };
    String::from_utf8_lossy(&std::fs::read("/proc/net/unix").unwrap_or_default()).lines().filter_map(parse).collect()
}

/// The processes that have one of these sockets open, among those that we may look into.
fn holders(inodes: Vec<String>) -> impl Iterator<Item = u32> {
    let entries = std::fs::read_dir("/proc").ok().filter(|_| !inodes.is_empty()).into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(move |pid| open_files(*pid).iter().any(|file| inodes.contains(file)))
}

/// The processes that listen on a port or have connected to it.
pub fn users_of_port(port: u16) -> Vec<u32> {
    let is_on_port = |socket: &Socket| port == if socket.is_listening { socket.port } else { socket.peer_port };
    holders(sockets().filter(is_on_port).map(|socket| socket.inode).collect()).collect()
}

/// The processes that have bound a Unix socket to this path.
pub fn users_of_path(path: &Path) -> Vec<u32> {
    let wanted = path.canonicalize().unwrap_or_else(|_| path.into());
    let is_there = |(own, _): &(String, String)| Path::new(own).canonicalize().is_ok_and(|own| own == wanted);
    holders(bound_paths().into_iter().filter(is_there).map(|(_, inode)| inode).collect()).collect()
}

/// The process that listens on a port, if we may look into it.
pub fn listener(port: u16) -> Option<u32> {
    let socket = sockets().find(|socket| socket.is_listening && socket.port == port)?;
    holders(vec![socket.inode]).next()
}

pub fn is_from_this_user(port: u16, peer_port: u16) -> bool {
    let user = rustix::process::geteuid().as_raw();
    user_on_loopback(peer_port, port) == Some(user)
        || sockets().any(|socket| socket.port == peer_port && socket.peer_port == port && socket.user == user)
}

/// Asks about one connected socket, as in sock_diag(7), which spares listing all. Not every kernel answers.
fn user_on_loopback(port: u16, peer_port: u16) -> Option<u32> {
    const BY_FAMILY: [u8; 2] = 20u16.to_ne_bytes();
    const LOOPBACK: [u8; 16] = [127, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    const USER_AT: usize = 80;
    let ports = [port.to_be_bytes(), peer_port.to_be_bytes()].concat();
    let header = [&72u32.to_ne_bytes()[..], &BY_FAMILY, &(libc::NLM_F_REQUEST as u16).to_ne_bytes(), &[0; 8]].concat();
    let (kind, any_state) = ([libc::AF_INET as u8, libc::IPPROTO_TCP as u8, 0, 0], [0xff; 4]);
    let (any_interface, no_cookie) = ([0; 4], [0xff; 8]);
    let question = [&header[..], &kind, &any_state, &ports, &LOOPBACK, &LOOPBACK, &any_interface, &no_cookie].concat();
    let protocol = Some(net::netlink::SOCK_DIAG);
    let kernel = net::socket_with(AddressFamily::NETLINK, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol).ok()?;
    net::send(&kernel, &question, SendFlags::empty()).ok()?;
    let mut answer = [0; USER_AT + 4];
    let (size, _) = net::recv(&kernel, &mut answer[..], RecvFlags::DONTWAIT).ok()?;
    // With no such connection it may describe a listener on that port.
    let is_it = size == answer.len() && answer[4..6] == BY_FAMILY && answer[20..24] == ports[..];
    answer.last_chunk().filter(|_| is_it).map(|user| u32::from_ne_bytes(*user))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    #[test]
    fn only_a_connected_socket_has_a_user() {
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [port, other] = listeners.each_ref().map(|listener| listener.local_addr().unwrap().port());
        let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        assert!(super::is_from_this_user(port, stream.local_addr().unwrap().port()));
        assert!(!super::is_from_this_user(port, other));
    }
}
