//! Programs that are already running: which may be reached, and what language each is in.

use std::path::{Path, PathBuf};

use host::{Problem, RealPath, Result, paths, ports, reach};
use toolkit::Call;
use toolkit::secrets::Secrets;

use super::{Draft, Prepared, Start, Target, binary, go, python};
use crate::adapter::channel::Address;
use crate::adapter::{Profile, Profiles};
use crate::pattern;
use crate::source::language::{self, GO, Language, OTHER, PYTHON};

pub(super) fn allowed_executable(pid: u32, call: &Call) -> Result<PathBuf> {
    let paths = host::threads::paths(pid).map_err(|error| {
        Problem::new(format!("Cannot read process {pid}: {error}"), "Pass a running process of yours.")
    })?;
    let roots = call.roots.iter().filter(|root| root.parent().is_some()).cloned();
    let folders: Vec<PathBuf> = roots
        .chain(call.config.attach_folders.iter().filter_map(|folder| Path::new(folder).real_path().ok()))
        .collect();
    if pid == std::process::id() || !paths.iter().any(|path| folders.iter().any(|folder| path.starts_with(folder))) {
        return Err(Problem::new(
            format!(
                "Process {pid} is not the project's: neither its executable nor its working folder is under a root"
            ),
            "A person can add that folder with --root, or to `attachFolders` in haltpoint.json.",
        ));
    }
    let [executable, _] = paths;
    // One that was rebuilt since it started can still be read through the process.
    Ok(host::threads::running_image(pid).filter(|_| !executable.is_file()).unwrap_or(executable))
}

/// From a port, `host:port`, a URL or a socket's path. No name is looked up before it is allowed.
pub(super) fn allowed_address(given: &str, call: &Call) -> Result<Address> {
    if let Some(socket) = call.existing(given).filter(|path| host::files::is_socket(path)) {
        return Ok(Address::Socket(socket));
    }
    let parts = pattern!(r"^(?:[a-z]+://)?(?:(\[[0-9A-Fa-f:]+\]|[A-Za-z0-9._-]*):)?([0-9]+)(?:/[A-Za-z0-9/=_.-]*)?$")
        .captures(given.trim());
    let Some((parts, port @ 1..)) = parts.and_then(|parts| parts[2].parse::<u16>().ok().map(|port| (parts, port)))
    else {
        return Err(Problem::new(format!("`{given}` is not an address"), "Write host:port, such as 127.0.0.1:9229."));
    };
    let host =
        parts.get(1).map(|host| host.as_str()).filter(|host| !host.is_empty()).unwrap_or("127.0.0.1").to_lowercase();
    if !reach::is_allowed(&host, port, &call.config.allowed_hosts) {
        return Err(Problem::new(
            format!("{host} is not loopback, and not in `allowedHosts`"),
            format!(
                "Forward the port, as with `ssh -L {port}:127.0.0.1:{port} {host}`, or have a person allow the host in haltpoint.json."
            ),
        ));
    }
    Ok(Address::Tcp(format!("{host}:{port}")))
}

impl Start {
    /// A program that we did not launch has an environment of its own. It is read only to mask its secrets.
    pub fn learn_environment(&self, secrets: &Secrets) {
        let pids = match self {
            Self::Attach(pid) => vec![*pid],
            Self::Connect(Address::Socket(path)) => ports::users_of_path(path),
            Self::Connect(Address::Tcp(address)) => {
                let port = address.rsplit_once(':').filter(|(host, _)| reach::is_loopback(host));
                port.and_then(|(_, port)| port.parse().ok()).map(ports::users_of_port).unwrap_or_default()
            }
            Self::Core(path) => return secrets.learn_env(&super::existing::environment(path)),
            Self::Launch | Self::Lent | Self::Minidump(..) => return,
        };
        pids.into_iter().for_each(|pid| secrets.learn_env(&host::threads::environment(pid)));
    }

    /// Where an adapter that is already in the program listens.
    pub fn address(&self, profile: &Profile) -> Result<Address> {
        let pid = match self {
            Self::Connect(address) => return Ok(address.clone()),
            Self::Attach(pid) => *pid,
            _ => 0,
        };
        let is_adapters = |path: &String| profile.socket_name.as_ref().is_some_and(|name| name.is_match(path));
        let socket = ports::sockets_of_process(pid).into_iter().find(is_adapters);
        let advice = profile.attach_advice.as_deref().unwrap_or("Pass its debugger's address as `connect`.");
        socket
            .map(|path| Address::Socket(path.into()))
            .ok_or_else(|| Problem::new(format!("No debugger listens in process {pid}"), advice))
    }
}

/// `executable` is the process's, for a pid.
pub(super) async fn prepare(
    target: &Target,
    start: &Start,
    executable: Option<PathBuf>,
    draft: &mut Draft<'_>,
) -> Result<(&'static Language, Prepared)> {
    let call = draft.call;
    let file = target.program.as_ref().and_then(|name| call.existing(name)).and_then(|path| path.real_path().ok());
    let mut variables = crate::adapter::Variables::default();
    variables.set("rubyAdditions", super::ruby::additions());
    let mut listener = None;
    match start {
        Start::Attach(pid) => drop(variables.set("pid", *pid)),
        Start::Connect(address) => {
            let (text, given) = (address.to_string(), target.connect.as_deref().unwrap_or_default().trim());
            let (host, port) = text.rsplit_once(':').unwrap_or_default();
            let port: u16 = port.parse().unwrap_or_default();
            let path = given.rsplit("://").next().and_then(|rest| rest.split_once('/')).map_or("", |(_, path)| path);
            variables.set("host", host).set("remotePort", port).set("urlPath", path).set("address", text.as_str());
            listener = ports::listener(port)
                .filter(|_| reach::is_loopback(host))
                .and_then(|pid| host::threads::paths(pid).ok())
                .map(|[path, _]| path);
        }
        _ => {}
    }
    let of_adapter = match &target.adapter {
        Some(name) if !paths::has_folder(name) => {
            let profiles = Profiles::load(&call.config)?;
            let Profile { languages, extensions, .. } = profiles.fitted(&profiles.canonical(name, call)?, &[])?;
            let by_extension =
                extensions.first().map_or(&OTHER, |extension| Language::of(format!("x.{extension}").as_ref()));
            Some(
                language::ALL
                    .into_iter()
                    .find(|language| languages.first().is_some_and(|first| first == language.name))
                    .unwrap_or(by_extension),
            )
        }
        _ => None,
    };
    let of_file =
        |path: &Path| Some(Language::of(path)).filter(|language| **language != OTHER && !language.has_unset_locals);
    let of_hint =
        || target.hint.as_ref().and_then(|hint| of_file(hint[paths::drive(hint).len()..].split(':').next()?.as_ref()));
    let of_process = executable.as_ref().or(listener.as_ref()).and_then(|path| {
        Language::of_runtime(path).or(go::is_executable(path).then_some(&GO).filter(|_| executable.is_some()))
    });
    let known = of_adapter
        .or(of_process)
        .or(file.as_deref().and_then(of_file))
        .or_else(|| of_hint().filter(|_| executable.is_none()));
    let (language, mut prepared) =
        match (known.filter(|language| !language.has_unset_locals), executable.as_ref().or(file.as_ref())) {
            (Some(language), _) => {
                let sources = file.into_iter().filter(|file| language.owns(file)).collect();
                // A process's own interpreter is known only without the environment that has debugpy.
                let own =
                    (language == &PYTHON).then(|| python::interpreter(&draft.cwd, &draft.env, call).ok()).flatten();
                let executable = own.or(executable.clone()).or(listener).unwrap_or_default();
                (language, Prepared { executable, sources, ..Prepared::default() })
            }
            (None, Some(path)) if let Some(native) = binary::prepare(path, None, false, draft).await? => native,
            (None, _) => {
                return Err(Problem::new(
                    format!(
                        "Cannot tell what is at {}",
                        target.connect.clone().or(target.pid.map(|pid| format!("pid {pid}"))).unwrap_or_default()
                    ),
                    "Pass one of its source files, or its native executable, as `program`, or name an `adapter`.",
                ));
            }
        };
    if of_process.is_some_and(|own| own != language && language.has_unset_locals) {
        prepared.notes = vec!["These are the runtime's own frames. For the program's, leave out `adapter`.".into()];
    }
    prepared.tags.extend(["attach".into(), if executable.is_some() { "pid" } else { "connect" }.into()]);
    prepared.variables.extend(&variables);
    Ok((language, prepared))
}
