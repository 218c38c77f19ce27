//! The commands and their flags.

use clap::{Arg, ArgAction, ArgMatches, Command};

use crate::servers;

const SHARED_FLAGS: [&str; 3] = ["json", "root", "config"];

pub fn parse(mut words: Vec<String>) -> Result<ArgMatches, clap::Error> {
    let tools = servers::tools(&Default::default());
    let named = words.iter().skip(1).find_map(|word| tools.iter().find(|tool| tool.name == word.replace('-', "_")));
    if let Some(tool) = named {
        words = serve::cli::protect_arguments(words, tool, &SHARED_FLAGS);
    }
    let toolsets = Arg::new("tools").long("tools").value_name("SET,...").value_delimiter(',').value_parser(["debug"]);
    Command::new("haltpoint")
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .subcommand_required(true)
        .arg_required_else_help(true)
        .arg(Arg::new("json").long("json").global(true).action(ArgAction::SetTrue).help("Reply in JSON"))
        .arg(
            Arg::new("root")
                .long("root")
                .global(true)
                .action(ArgAction::Append)
                .value_name("DIR")
                .help("The project's folder"),
        )
        .arg(Arg::new("config").long("config").global(true).value_name("FILE").help("A trusted configuration file"))
        .subcommand(
            Command::new("serve")
                .about("Be an MCP server on standard input and output")
                .arg(toolsets.help("The toolsets to offer")),
        )
        .subcommands(tools.iter().map(serve::cli::command))
        .subcommand(
            Command::new("call")
                .about("Call any tool with JSON arguments")
                .arg(Arg::new("tool").required(true).value_name("TOOL"))
                .arg(Arg::new("arguments").value_name("JSON").help("An object, or - to read it from standard input")),
        )
        .subcommand(
            Command::new("doctor").about("Show which debuggers and compilers are here, and how to get the rest"),
        )
        .subcommand(
            Command::new("adapter")
                .about("Debug adapters")
                .subcommand_required(true)
                .subcommand(Command::new("list").about("List the adapter profiles and where each was found"))
                .subcommand(
                    Command::new("install")
                        .about("Download a debugger into haltpoint's own folder")
                        .arg(Arg::new("name").required(true).value_name("python|gdb")),
                ),
        )
        .subcommand(Command::new("trust").about("Show the project's haltpoint.json and accept it"))
        .subcommand(Command::new("schema").about("Print the JSON schema of haltpoint.json"))
        .subcommand(Command::new("reference").about("Print the tool reference as Markdown"))
        .subcommand(Command::new(servers::BACKGROUND).hide(true))
        .try_get_matches_from(words)
}
