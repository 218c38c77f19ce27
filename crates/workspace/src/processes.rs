//! `list_processes`: by name or by port, with the secrets on their command lines masked.

use std::collections::{BTreeMap, BTreeSet};

use host::{Context, Result, paths};
use listeners::{Protocol, SocketState};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
use toolkit::secrets::Secrets;
use toolkit::text::{clip, size, table};
use toolkit::{Call, Effect, Report, Tool};

use crate::{MAX_REPLY_BYTES, text};

const DEFAULT_LIMIT: usize = 50;
const MAX_COMMAND_BYTES: usize = 400;

/// Short options that take a password, and the programs in which they do.
const PASSWORD_OPTIONS: [(&str, &[&str]); 4] = [
    ("-p", &["mysql", "mariadb", "sshpass", "mongo"]),
    ("-a", &["redis-cli", "valkey-cli"]),
    ("-u", &["curl"]),
    ("--user", &["curl"]),
];

pub struct ListProcesses;

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    /// Keep those whose name or command line holds this text, in any case.
    #[schemars(title = "part of the name or command line")]
    name: Option<String>,
    /// Keep those that listen on this port.
    port: Option<u16>,
    /// The most to list, newest first. Default 50.
    limit: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct Processes {
    processes: Vec<Process>,
    total: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Process {
    pid: u32,
    parent: Option<u32>,
    name: String,
    memory_bytes: u64,
    ports: BTreeSet<u16>,
    command: String,
}

impl Tool for ListProcesses {
    const NAME: &'static str = "list_processes";
    const DESCRIPTION: &'static str = "Running processes and the ports that they listen on, by name or port.";
    const EFFECT: Effect = Effect::Read;
    const MAX_REPLY_BYTES: usize = MAX_REPLY_BYTES;
    type Args = Args;
    type Reply = Processes;

    async fn run(&self, args: Args, call: &Call) -> Result<Processes> {
        let secrets = call.secrets.clone();
        host::blocking(move || list(&args, &secrets)).await
    }
}

fn listening_ports() -> Result<BTreeMap<u32, BTreeSet<u16>>> {
    let mut ports = BTreeMap::<_, BTreeSet<_>>::new();
    for socket in listeners::get_all().context("Cannot read which ports are open")? {
        if socket.state == SocketState::Listen || socket.protocol == Protocol::UDP {
            ports.entry(socket.process.pid).or_default().insert(socket.socket.port());
        }
    }
    Ok(ports)
}

fn list(args: &Args, secrets: &Secrets) -> Result<Processes> {
    let mut ports = if args.port.is_some() { listening_ports()? } else { listening_ports().unwrap_or_default() };
    let mut system = System::new().context("Cannot list processes")?;
    let details = ProcessRefreshKind::nothing().without_tasks().with_memory().with_cmd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
    let wanted = args.name.as_deref().unwrap_or_default().to_lowercase();
    let mut found = Vec::new();
    for (pid, process) in system.processes().iter().filter(|(_, process)| process.thread_kind().is_none()) {
        let (pid, name) = (pid.as_u32(), process.name().to_string_lossy().into_owned());
        let ports = ports.remove(&pid).unwrap_or_default();
        let words: Vec<_> = process.cmd().iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let is_named = name.to_lowercase().contains(&wanted);
        // From a shell, our own command line holds whatever is asked for.
        let is_mentioned = || pid != std::process::id() && words.join(" ").to_lowercase().contains(&wanted);
        if args.port.is_none_or(|port| ports.contains(&port)) && (is_named || is_mentioned()) {
            let (parent, memory_bytes) = (process.parent().map(|parent| parent.as_u32()), process.memory());
            let order = std::cmp::Reverse((is_named, process.start_time(), pid));
            found.push((order, words, Process { pid, parent, name, memory_bytes, ports, command: String::new() }));
        }
    }
    found.sort_by_key(|(order, ..)| *order);
    let total = found.len();
    let listed = found.into_iter().take(args.limit.unwrap_or(DEFAULT_LIMIT));
    let processes = listed.map(|(_, words, process)| Process { command: masked(&words, secrets), ..process }).collect();
    Ok(Processes { processes, total })
}

fn masked(words: &[String], secrets: &Secrets) -> String {
    let program = &*words.first().map(|path| paths::program_name(path)).unwrap_or_default();
    let options = PASSWORD_OPTIONS.iter().filter(|(_, owners)| owners.iter().any(|owner| program.starts_with(owner)));
    let password_options = || options.clone().map(|(option, _)| *option);
    let mask = |(at, word): (usize, &String)| {
        let before = words[..at].last().map_or("", String::as_str);
        let joined = password_options().find_map(|option| Some((option, word.strip_prefix(option)?)));
        match (joined, word.split_once('=')) {
            (Some((option, value)), _) => format!("{option}{}", secrets.mask_variable("password", value)),
            _ if password_options().any(|option| option == before) => secrets.mask_variable("password", word),
            _ if before.starts_with('-') && !before.contains('=') && !word.starts_with('-') && before.len() > 2 => {
                secrets.mask_variable(before, word)
            }
            (_, Some((name, value))) if !name.contains([' ', '/']) => {
                format!("{}={}", secrets.mask_variable("", name), secrets.mask_variable(name, value))
            }
            _ => secrets.mask_variable("", word),
        }
    };
    words.iter().enumerate().map(mask).collect::<Vec<_>>().join(" ").replace('\n', " ")
}

impl Report for Processes {
    fn shorten(&mut self) {
        self.processes.iter_mut().for_each(|process| clip(&mut process.command, MAX_COMMAND_BYTES));
    }

    fn shrink(&mut self) -> bool {
        text::drop_some(&mut self.processes)
    }

    fn render(&self) -> String {
        if self.total == 0 {
            return "no such process among those that this user can look into".into();
        }
        let row = |process: &Process| {
            let ports: Vec<_> = process.ports.iter().map(u16::to_string).collect();
            vec![
                process.pid.to_string(),
                process.parent.map_or("-".into(), |parent| parent.to_string()),
                size(process.memory_bytes),
                if ports.is_empty() { "-".into() } else { ports.join(",") },
                process.name.clone(),
                process.command.clone(),
            ]
        };
        let heads = ["pid", "parent", "memory", "ports", "name", "command"].map(String::from).to_vec();
        let rows: Vec<_> = std::iter::once(heads).chain(self.processes.iter().map(row)).collect();
        let (listed, total) = (self.processes.len(), self.total);
        let cut = (listed < total).then(|| format!("{listed} of {total}; narrow it by name or raise limit"));
        text::with_notes(table(&rows).lines(), cut)
    }
}
