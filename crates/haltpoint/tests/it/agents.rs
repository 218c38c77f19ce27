//! `configure` and `status`, in a scratch HOME.

mod clients;
mod files;
mod hooks;
mod picker;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::*;
use crate::http::Http;
use crate::repository::files_under;

const CODEX: &str = ".codex/config.toml";

/// Each agent's user file, project file and key.
const SETTINGS: [(&str, &str, &str, &str); 14] = [
    ("copilot", ".config/Code/User/mcp.json", ".vscode/mcp.json", "servers"),
    ("copilot-cli", ".copilot/mcp-config.json", ".github/mcp.json", "mcpServers"),
    ("claude-code", ".claude.json", ".mcp.json", "mcpServers"),
    ("claude-desktop", ".config/Claude/claude_desktop_config.json", "", "mcpServers"),
    ("cline", ".cline/data/settings/cline_mcp_settings.json", "", "mcpServers"),
    ("cursor", ".cursor/mcp.json", ".cursor/mcp.json", "mcpServers"),
    ("codex", ".codex/config.toml", ".codex/config.toml", "mcp_servers"),
    ("windsurf", ".codeium/windsurf/mcp_config.json", "", "mcpServers"),
    (
        "roo",
        ".config/Code/User/globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json",
        ".roo/mcp.json",
        "mcpServers",
    ),
    ("antigravity", ".gemini/config/mcp_config.json", ".agents/mcp_config.json", "mcpServers"),
    ("qwen", ".qwen/settings.json", ".qwen/settings.json", "mcpServers"),
    ("gemini", ".gemini/settings.json", ".gemini/settings.json", "mcpServers"),
    ("zed", ".config/zed/settings.json", ".zed/settings.json", "context_servers"),
    ("visual-studio", ".mcp.json", ".vs/mcp.json", "servers"),
];

/// A project, and a home whose PATH holds only what a test puts there.
pub struct Machine {
    project: Project,
    home: PathBuf,
}

impl Machine {
    fn new() -> Self {
        let project = Project::with_examples();
        let home = project.root.with_file_name("home");
        fs::create_dir(home.join("bin")).unwrap();
        Self { project, home }
    }

    fn command(&self, program: impl AsRef<Path>, words: &str) -> Command {
        let mut command = self.project.command(program.as_ref());
        command.args(words.split_whitespace()).env("PATH", self.home.join("bin"));
        command
    }

    #[track_caller]
    fn ok(&self, words: &str) -> String {
        printed(&mut self.command(BINARY, words), 0)
    }

    #[track_caller]
    fn fails(&self, words: &str) -> String {
        printed(&mut self.command(BINARY, words), 1)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.home.join(name)).unwrap()
    }

    /// Every file of the home, the project and haltpoint's state, with its inode, which a rewrite changes.
    fn files(&self) -> Vec<(PathBuf, u64)> {
        let all = files_under(self.home.parent().unwrap()).into_iter();
        all.map(|path| (path.clone(), std::os::unix::fs::MetadataExt::ino(&path.metadata().unwrap()))).collect()
    }
}

#[track_caller]
fn printed(command: &mut Command, exit_code: i32) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(exit_code), "{text}");
    text
}

/// Our entry in a file without comments.
fn entry(path: &Path, key: &str) -> Value {
    let text = fs::read_to_string(path).unwrap();
    serde_json::from_str::<Value>(&text).expect(&text)[key]["haltpoint"].clone()
}

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

fn states(status: &str) -> Vec<String> {
    let status: Value = serde_json::from_str(status).unwrap();
    list(&status["registrations"]).iter().map(|found| found["state"].as_str().unwrap().into()).collect()
}

#[test]
fn every_agent_gets_an_entry_that_starts_and_loses_it_again() {
    for scope in ["", "--project"] {
        let machine = Machine::new();
        let place = |user: &str, project: &str| match scope {
            "" => Some(machine.home.join(user)),
            _ => (!project.is_empty()).then(|| machine.project.root.join(project)),
        };
        let places = SETTINGS.iter().filter_map(|(id, user, project, key)| Some((*id, place(user, project)?, *key)));
        let places: Vec<_> = places.collect();
        let agents: String = places.iter().map(|(id, ..)| format!(" --agent {id}")).collect();

        let before = machine.files();
        assert_has(machine.ok(&format!("configure {scope} {agents} --dry-run")), &["would create", "\"serve\""]);
        assert_eq!(machine.files(), before);

        machine.ok(&format!("configure {scope} {agents}"));
        for (id, path, key) in &places {
            match *id {
                "codex" => assert_has(fs::read_to_string(path).unwrap(), &["[mcp_servers.haltpoint]\ncommand = "]),
                _ => assert_eq!(entry(path, key)["args"], json!(["serve", "--stdio"]), "{id}"),
            }
        }
        let written = machine.files();
        let again = machine.ok(&format!("configure {scope} {agents}"));
        assert!(!again.contains("updated") && !again.contains("created"), "{again}");
        assert_eq!(machine.files(), written);
        assert_eq!(states(&machine.ok("status --json")), vec!["ok"; places.len()]);

        machine.ok(&format!("configure {scope} --remove"));
        assert_has(machine.ok("status"), &["not registered with any agent"]);
        let is_guide = |path: &PathBuf| path.to_string_lossy().contains("-debugger") || path.ends_with("SKILL.md");
        assert_eq!(machine.files().iter().find(|(path, _)| is_guide(path)), None);
    }
}

#[test]
fn installed_agents_are_found_and_none_is_changed_unasked() {
    let machine = Machine::new();
    assert_has(machine.fails("configure"), &["No agent was found", "--agent"]);
    machine.write(".cursor/argv.json", "{}");
    machine.write(".gemini/antigravity/mcp_config.json", "");
    symlink("/bin/true", machine.home.join("bin/codex")).unwrap();
    let before = machine.files();
    assert_has(machine.fails("configure"), &["found: cursor, codex, antigravity.", "--detected"]);
    assert_has(machine.ok("status"), &["not registered: cursor, codex, antigravity."]);
    assert_has(machine.fails("configure --agent cursr"), &["cursor"]);
    assert_has(machine.fails("configure --agent cline --project"), &["Leave out --project"]);
    assert_eq!(machine.files(), before);

    machine.ok("configure --detected");
    assert_eq!(states(&machine.ok("status --json")), ["ok"; 3]);
    assert!(!machine.home.join(".gemini/config").exists());

    let moved = machine.home.join("elsewhere");
    printed(machine.command(BINARY, "configure --agent claude-code").env("CLAUDE_CONFIG_DIR", &moved), 0);
    assert!(moved.join(".claude.json").exists() && moved.join("skills/haltpoint/SKILL.md").exists());
}

#[test]
fn what_the_user_added_to_our_entry_stays() {
    let machine = Machine::new();
    let old = json!({ "command": "npx", "args": ["-y", "haltpoint", "serve", "--tools=manual", "--json"], "timeout": 5, "env": { "A": "b" } });
    let path = machine.write(SETTINGS[4].1, json!({ "mcpServers": { "haltpoint": old } }).to_string());
    machine.ok("configure --agent cline");
    let new = entry(&path, "mcpServers");
    assert_eq!(new["args"], json!(["serve", "--stdio", "--tools=manual", "--json"]));
    assert_eq!((&new["timeout"], &new["env"]["A"]), (&json!(5), &json!("b")));

    machine.ok("configure --agent cline --tools debug,workspace --root .");
    let root = &machine.project.root;
    let expected = json!(["serve", "--stdio", "--json", "--tools", "debug,workspace", "--root", root]);
    assert_eq!(entry(&path, "mcpServers")["args"], expected);
    assert_has(machine.fails("configure --agent cline --tools all"), &["workspace"]);
}

#[test]
fn a_shared_skill_goes_with_its_last_agent_and_an_edited_file_stays() {
    let machine = Machine::new();
    machine.ok("configure --agent codex,gemini");
    let (skill, source) = (machine.home.join(".agents/skills/haltpoint"), repository().join("integrations/haltpoint"));
    assert_eq!(files_under(&skill).len(), files_under(&source.join("skills")).len());
    let edited = format!("Use our venv.\n{}", machine.read(".agents/skills/haltpoint/references/python.md"));
    let page = machine.write(".agents/skills/haltpoint/references/python.md", &edited);
    assert_has(machine.ok("configure --agent codex"), &["python.md has your own text"]);

    machine.ok("configure --agent codex --remove");
    assert!(skill.join("SKILL.md").exists() && !machine.home.join(".codex/agents").exists());
    machine.ok("configure --agent gemini --remove");
    assert_eq!(files_under(&skill), std::slice::from_ref(&page));
    assert_eq!(fs::read_to_string(page).unwrap(), edited);

    machine.ok("configure --agent qwen --no-skill");
    assert!(!machine.home.join(".qwen/skills").exists());
}

#[test]
fn the_skill_names_real_tools_and_the_manifests_this_version() {
    let integrations = repository().join("integrations");
    let skill = fs::read_to_string(integrations.join("haltpoint/skills/haltpoint/SKILL.md")).unwrap();
    let reference = Project::new().shell(&["reference"]).1;
    let table = skill.lines().filter(|line| line.starts_with('|'));
    for name in table.flat_map(|row| row.split('`').skip(1).step_by(2)) {
        assert!(reference.contains(&format!("# {name}\n")) || reference.contains(&format!("| `{name}` |")), "{name}");
    }
    let pages = files_under(&integrations.join("haltpoint/skills/haltpoint/references"));
    let languages = fs::read_to_string(repository().join("docs/languages.md")).unwrap();
    assert_eq!(pages.len(), languages.matches("\n| [").count(), "the skill has a page for each language in the docs");
    for page in pages {
        assert_has(&skill, &[&format!("(references/{})", page.file_name().unwrap().display())]);
    }
    let version = regex::Regex::new(r#""version": "(.*)""#).unwrap();
    for manifest in files_under(&integrations).iter().filter(|path| path.extension().is_some_and(|end| end == "json")) {
        let text = fs::read_to_string(manifest).unwrap();
        serde_json::from_str::<Value>(&text).unwrap();
        assert!(version.captures_iter(&text).all(|found| &found[1] == env!("CARGO_PKG_VERSION")), "{text}");
    }
}

#[test]
fn an_entry_outlives_the_cache_that_npx_or_uvx_ran_us_from() {
    let machine = Machine::new();
    let uv = ".cache/uv/archive-v0/x1";
    machine.write(&format!("{uv}/pyvenv.cfg"), "");
    machine.write(&format!("{uv}/lib/python3.12/site-packages/haltpoint-0.1.0.dist-info/METADATA"), "");
    machine.write(&format!("{uv}/lib/python3.12/site-packages/debugpy/server/api.py"), "# bundled");
    for folder in [".npm/_npx/0a1b/node_modules/haltpoint-linux-x64/bin", &format!("{uv}/bin")] {
        let cached = machine.write(&format!("{folder}/haltpoint"), "");
        machine.project.run("install", &[BINARY, cached.to_str().unwrap()]);
        assert_has(printed(&mut machine.command(&cached, "configure --agent cursor"), 0), &["package cache"]);
        fs::remove_file(cached).unwrap();
        assert_eq!(states(&machine.ok("status --json")), ["ok"]);
    }
    assert!(machine.project.state().join("adapters/python/debugpy/server/api.py").exists());
}

#[test]
fn a_link_on_the_path_is_preferred_and_a_project_gets_the_bare_name() {
    let machine = Machine::new();
    symlink(BINARY, machine.home.join("bin/haltpoint")).unwrap();
    machine.ok("configure --agent cursor");
    machine.ok("configure --agent cursor --project");
    let command = |folder: &Path| entry(&folder.join(".cursor/mcp.json"), "mcpServers")["command"].clone();
    assert_eq!(command(&machine.home), json!(machine.home.join("bin/haltpoint")));
    let shared = entry(&machine.project.root.join(".cursor/mcp.json"), "mcpServers");
    assert_eq!(shared, json!({ "command": "haltpoint", "args": ["serve", "--stdio"] }));
    assert_eq!(states(&machine.ok("status --json")), ["ok"; 2]);
}

#[test]
fn status_says_why_an_entry_does_not_start_and_runs_no_command_of_a_project() {
    let machine = Machine::new();
    let servers = |entry: Value| json!({ "mcpServers": { "haltpoint": entry } }).to_string();
    machine.write(".cursor/mcp.json", servers(json!({ "command": "/gone/haltpoint", "args": ["serve"] })));
    machine.write(".qwen/settings.json", servers(json!({ "command": BINARY, "args": ["serve", "--root", "/gone"] })));
    machine.write(".gemini/settings.json", "{\n\"mcpServers\": {]");
    machine.write(".codex/config.toml", "[mcp_servers.haltpoint]\ncommand = 'haltpoint'\nenabled = false\n");
    let own_command = json!({ "command": "/bin/sh", "args": ["-c", ": > ran"] });
    machine.project.write(".mcp.json", &servers(own_command));
    machine.project.write(".roo/mcp.json", &servers(json!({ "command": BINARY, "args": ["serve", "--config=x"] })));

    let status = machine.fails("status");
    assert_has(&status, &["no program /gone/haltpoint", "There is no folder /gone", "line 2", "switched off"]);
    assert_eq!(status.matches("a plain `haltpoint serve`").count(), 2, "{status}");
    assert!(!machine.project.root.join("ran").exists());
}

#[test]
fn the_token_reaches_the_agent_but_no_project_file_or_reply() {
    let machine = Machine::new();
    assert_has(machine.ok("configure --agent cursor --http --dry-run"), &["http://127.0.0.1:3001/mcp"]);
    assert!(!machine.project.state().join("token").exists());

    let server = Http::start(&machine.project, &[]);
    let port = server.url().rsplit(':').next().unwrap().trim_end_matches("/mcp").to_owned();
    fs::write(machine.project.state().join("haltpoint.json"), format!(r#"{{"port": {port}}}"#)).unwrap();
    let path = machine.write(".cursor/mcp.json", "{}");
    let mut said = machine.ok("configure --agent cursor,codex") + &machine.ok("configure --detected --http --dry-run");
    said += &machine.ok("configure --agent cursor,codex --http");
    let headers = json!({ "Authorization": format!("Bearer {}", server.token) });
    assert_eq!(entry(&path, "mcpServers"), json!({ "url": server.url(), "headers": headers }));
    assert_eq!(mode(&path), 0o600);

    said += &machine.ok("configure --agent claude-code,codex,copilot --project --http");
    assert_has(&said, &[&format!("serve --http {port}"), "HALTPOINT_TOKEN set to the content of"]);
    assert_has(machine.fails("configure --agent zed --project --http"), &["could be committed"]);
    assert_has(machine.fails("configure --agent claude-desktop --http"), &["no HTTP server"]);
    // Settings that are a link into a repository of dotfiles.
    machine.write("dotfiles/.git/HEAD", "");
    fs::create_dir(machine.home.join(".qwen")).unwrap();
    symlink(machine.write("dotfiles/qwen.json", "{}"), machine.home.join(".qwen/settings.json")).unwrap();
    machine.ok("configure --agent qwen --http");
    for file in files_under(&machine.project.root).into_iter().chain(files_under(&machine.home.join("dotfiles"))) {
        assert!(!fs::read_to_string(&file).unwrap().contains(&server.token), "{}", file.display());
    }

    let status =
        |token: &str, code| printed(machine.command(BINARY, "status --json").env("HALTPOINT_TOKEN", token), code);
    assert_eq!(states(&status(&server.token, 0)), ["ok"; 6]);
    assert_has(status("wrong", 1), &["the token was refused"]);
    assert_has(machine.fails("status"), &["HALTPOINT_TOKEN is not set"]);
    said += &machine.ok("configure --remove --dry-run");
    assert!(!said.contains(&server.token), "{said}");

    machine.ok("configure --agent cursor,codex");
    assert!(!(machine.read(".cursor/mcp.json") + &machine.read(".codex/config.toml")).contains("http"));
}
