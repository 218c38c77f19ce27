//! Dumps read the way a session reads them, through a DAP connection.

mod build;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use dap::{Connection, Event, StackFrame, StackTrace, Stopped};
use object::{Object, ObjectSymbol};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use super::{crash, file, is_minidump, open};
use build::{BASE, Dump, THREAD};

struct Client {
    connection: Connection,
    stopped: Stopped,
}

impl Client {
    async fn open(dump: &Path, symbols: &[PathBuf], program: Option<&Path>) -> host::Result<Self> {
        let (reader, writer) = tokio::io::split(open(dump, symbols, program).await?);
        let (connection, mut events) = Connection::open(reader, writer);
        for command in ["initialize", "attach", "configurationDone"] {
            connection.request::<Value>(command, json!({})).await.unwrap();
        }
        assert!(matches!(events.recv().await, Some(Event::Initialized)));
        let Some(Event::Stopped(stopped)) = events.recv().await else { panic!("no stop") };
        Ok(Self { connection, stopped })
    }

    async fn ask(&self, command: &str, arguments: Value) -> Result<Value, String> {
        self.connection.request(command, arguments).await.map_err(|error| error.to_string())
    }

    /// Each frame as `name file:line`.
    async fn stack(&self) -> Vec<String> {
        let arguments = json!({ "threadId": self.stopped.thread_id });
        let trace: StackTrace = self.connection.request("stackTrace", arguments).await.unwrap();
        let show = |frame: StackFrame| match &frame.source.path {
            Some(path) => format!("{} {}:{}", frame.name, host::paths::portable_file_name(path), frame.line),
            None => frame.name,
        };
        trace.stack_frames.into_iter().map(show).collect()
    }
}

fn write(folder: &TempDir, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.path().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, bytes).unwrap();
    path
}

fn public(name: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/minidumps").join(name);
    if !path.exists() {
        println!("not run: ../shared/data has no {name}");
    }
    path.exists().then_some(path)
}

fn small() -> Dump {
    Dump::linux(&[0xab; 20], 0x1004, vec![BASE + 0x9001, BASE + 0x2005, 0, 0])
}

const SYMBOLS: &str = "MODULE Linux x86_64 ABABABABABABABABABABABABABABABAB0 app\nFILE 0 /src/app.cc\n\
    INLINE_ORIGIN 0 poke(int*)\nFUNC 1000 10 0 Job::run(int) const\nINLINE 0 12 0 0 1000 8\n1000 10 3 0\n\
    FUNC 2000 10 0 main\n2000 10 20 0\n";

#[tokio::test]
async fn public_dumps_give_the_known_answers() {
    let Some(path) = public("test.dmp") else { return };
    let client = Client::open(&path, &[], None).await.unwrap();
    assert_eq!(client.stopped.text, "EXCEPTION_ACCESS_VIOLATION_WRITE");
    assert_eq!((client.stopped.description.as_str(), client.stopped.thread_id), ("at address 0x45", Some(3060)));
    let crashed = "`anonymous namespace'::CrashFunction test_app.cc:58";
    let callers = ["main test_app.cc:65", "__tmainCRTStartup crt0.c:327", "kernel32.dll+0x16fd6"];
    assert_eq!(client.stack().await, [&[crashed][..], &callers].concat());
    assert_eq!(client.ask("evaluate", json!({ "expression": "$eip" })).await.unwrap()["result"], "0x40429e");

    let client = Client::open(&path.with_file_name("invalid-parameter.dmp"), &[], None).await.unwrap();
    assert_eq!((client.stopped.text.as_str(), client.stopped.thread_id), ("STATUS_INVALID_PARAMETER", Some(5896)));
    assert!(client.stopped.description.contains("common_vfprintf"), "{}", client.stopped.description);
    assert_eq!(client.stack().await, ["CrashTest.exe+0x7a9a3"]);
    assert!(client.ask("disassemble", json!({})).await.is_ok());

    let client = Client::open(&path.with_file_name("linux-mini.dmp"), &[], None).await.unwrap();
    assert!(client.stopped.text.starts_with("SIGSEGV"));
    assert_eq!(client.stopped.description, "at address 0x45");
    assert_eq!(client.stack().await[0], "crash+0x1d72");
}

#[tokio::test]
async fn answers_every_request() {
    let folder = tempdir().unwrap();
    let path = write(&folder, "a.dmp", small().bytes());
    assert!(is_minidump(&path));
    assert_eq!(Client::open(&path, &[], None).await.unwrap().stack().await, ["app+0x1004"]);

    write(&folder, "symbols/app/ABABABABABABABABABABABABABABABAB0/app.sym", SYMBOLS);
    let client = Client::open(&path, &[], None).await.unwrap();
    assert_eq!((client.stopped.reason.as_str(), client.stopped.text.as_str()), ("exception", "SIGSEGV / SEGV_MAPERR"));
    assert_eq!(client.stack().await, ["poke app.cc:3", "Job::run app.cc:12", "main [scanned] app.cc:20"]);
    let ask = async |command, arguments| client.ask(command, arguments).await.unwrap();
    let page = ask("stackTrace", json!({ "threadId": THREAD, "startFrame": 1, "levels": 1 })).await;
    let frame = json!({ "id": 2, "name": "Job::run", "line": 12, "column": 0, "source": { "path": "/src/app.cc" },
        "instructionPointerReference": "0x555500001004", "moduleId": "app" });
    assert_eq!(page, json!({ "stackFrames": [frame], "totalFrames": 3 }));
    assert_eq!(ask("threads", json!({})).await["threads"][0]["id"], THREAD);
    assert_eq!(ask("scopes", json!({ "frameId": 2 })).await["scopes"][0]["variablesReference"], 2);
    assert_eq!(ask("variables", json!({ "variablesReference": 2 })).await["variables"][0]["value"], "0x45");
    assert_eq!(ask("evaluate", json!({ "expression": "rax", "frameId": 1 })).await["result"], "0x45");
    assert_eq!(ask("evaluate", json!({ "expression": "$pc", "frameId": 3 })).await["result"], "0x555500002005");
    assert_eq!(ask("modules", json!({})).await["modules"], json!([{ "id": "app", "name": "app", "path": "/opt/app" }]));
    let code = ask("disassemble", json!({ "memoryReference": "0x555500001004" })).await;
    assert_eq!(code["instructions"][0]["instruction"], "mov dword [rax], ecx");

    assert!(client.ask("evaluate", json!({ "expression": "count" })).await.unwrap_err().contains("no variables"));
    assert!(client.ask("evaluate", json!({ "expression": "$rax", "frameId": 3 })).await.is_err());
    assert!(client.ask("disassemble", json!({ "memoryReference": "0x10" })).await.is_err());
    for command in ["continue", "stackTrace", "scopes", "variables"] {
        assert!(client.ask(command, json!([])).await.is_err());
    }
}

#[tokio::test]
async fn without_an_exception_the_first_thread_is_paused() {
    let folder = tempdir().unwrap();
    let path = write(&folder, "a.dmp", Dump { crashed: false, ..small() }.bytes());
    let client = Client::open(&path, &[], None).await.unwrap();
    assert_eq!((client.stopped.reason.as_str(), client.stopped.thread_id), ("pause", Some(THREAD.into())));
    assert!(client.ask("disassemble", json!({})).await.is_err());
}

#[tokio::test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
async fn dwarf_is_used_only_when_offered_and_matching() {
    let (built, folder) = (tempdir().unwrap(), tempdir().unwrap());
    let source = "static inline __attribute__((always_inline)) void poke(void) { __asm__ volatile(\"fault: nop\"); }\n\
        __attribute__((noinline)) void work(void) { poke(); }\n\
        int main(void) { work(); __asm__ volatile(\"back: nop\"); return 0; }\n";
    let (source, program) = (write(&built, "app.c", source), built.path().join("app"));
    let flags = ["-g", "-O1", "-fomit-frame-pointer", "-Wl,--build-id", "-fPIE", "-pie", "-o"];
    assert!(Command::new("cc").args(flags).args([&program, &source]).status().unwrap().success());
    let bytes = fs::read(&program).unwrap();
    let object = object::File::parse(&*bytes).unwrap();
    let address = |name| object.symbol_by_name(name).unwrap().address();
    let dump = Dump::linux(object.build_id().unwrap().unwrap(), address("fault"), vec![BASE + address("back"), 0, 0]);
    let path = write(&folder, "a.dmp", Dump { module: program.display().to_string(), ..dump }.bytes());

    let stack = async |symbols: &[PathBuf], program| Client::open(&path, symbols, program).await.unwrap().stack().await;
    // The dump names the program's real path, and that is no reason to read it.
    assert_eq!(stack(&[], None).await, [format!("app+{:#x}", address("fault"))]);
    let expected = ["poke app.c:1", "work app.c:2", "main app.c:3"];
    assert_eq!(stack(&[], Some(&program)).await, expected);
    assert_eq!(stack(&[built.path().into()], None).await, expected);
    write(&folder, "app", &bytes);
    assert_eq!(stack(&[], None).await, expected);

    let other = write(&folder, "b.dmp", small().bytes());
    assert_eq!(Client::open(&other, &[], None).await.unwrap().stack().await, ["app+0x1004"]);
    assert!(open(&other, &[], Some(&program)).await.unwrap_err().cause.contains("matches no module"));
}

#[tokio::test]
async fn bad_files_get_a_clear_error() {
    let (folder, whole) = (tempdir().unwrap(), small().bytes());
    let long_name = Dump { module: "a".repeat(5000), ..small() }.bytes();
    let cases: [(&[u8], _); 4] =
        [(b"", "is empty"), (b"\x7fELF", "not a minidump"), (&whole[..900], "truncated"), (&long_name, "too long")];
    for (bytes, cause) in cases {
        assert!(open(&write(&folder, "a.dmp", bytes), &[], None).await.unwrap_err().cause.contains(cause), "{cause}");
    }
    let path = write(&folder, "a.dmp", whole);
    fs::File::options().write(true).open(&path).unwrap().set_len(file::MAX_DUMP_BYTES + 1).unwrap();
    assert!(open(&path, &[], None).await.unwrap_err().cause.contains("limit of 4 GB"));
    assert!(!is_minidump(folder.path()));
}

#[tokio::test]
async fn endless_stacks_and_handle_lists_are_bounded() {
    let folder = tempdir().unwrap();
    write(&folder, "app.sym", SYMBOLS);
    // Four billion handles of no size.
    let extra = vec![(12, build::words(&[16, 0, u32::MAX, 0]))];
    let path = write(&folder, "a.dmp", Dump { stack: vec![BASE + 0x2005; 50_000], extra, ..small() }.bytes());
    // One more, for the inlined function.
    assert_eq!(Client::open(&path, &[], None).await.unwrap().stack().await.len(), crash::MAX_THREAD_FRAMES + 1);
}

#[tokio::test]
async fn a_modules_name_is_no_longer_than_a_files_can_be() {
    let folder = tempdir().unwrap();
    let path = write(&folder, "a.dmp", Dump { module: format!("/opt/{}", "é".repeat(4000)), ..small() }.bytes());
    let (client, name) = (Client::open(&path, &[], None).await.unwrap(), "é".repeat(255));
    assert_eq!(client.stack().await, [format!("{name}+0x1004")]);
    assert_eq!(client.ask("modules", json!({})).await.unwrap()["modules"][0]["id"], name);
}

#[tokio::test]
async fn damage_gives_an_error_or_a_result() {
    let (folder, mut random) = (tempdir().unwrap(), fastrand::Rng::with_seed(1));
    write(&folder, "app.sym", SYMBOLS);
    let real = ["test.dmp", "invalid-parameter.dmp", "linux-mini.dmp"].into_iter().filter_map(public);
    for whole in real.map(|path| fs::read(path).unwrap()).chain([small().bytes()]) {
        for round in 0..400 {
            let mut bytes = whole.clone();
            if round % 4 == 0 {
                bytes.truncate(random.usize(..whole.len()));
            } else {
                (0..random.usize(1..40)).for_each(|_| bytes[random.usize(..whole.len())] ^= random.u8(1..));
            }
            if let Ok(client) = Client::open(&write(&folder, "a.dmp", bytes), &[], None).await {
                assert!(!client.stack().await.is_empty());
            }
        }
    }
}

#[test]
fn only_parameters_are_cut_from_a_name() {
    for name in ["f", "(anonymous namespace)::f", "A::operator()", "f<void (*)(int)>", "<(A, B) as C>::f"] {
        assert_eq!(crash::without_parameters(name), name);
        assert_eq!(crash::without_parameters(&format!("{name}(void (*)(int)) const &")), name);
    }
}
