//! Many debug sessions, and kills and cancellations at seeded points. `bench/run --only load` does more of each.

use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::attach::{free_port, serve};
use crate::harness::*;
use crate::languages::{Case, SUBJECTS};

fn subject(file: &str, adapter: &str) -> Option<Case> {
    Case::of(SUBJECTS.iter().find(|subject| (subject.file, subject.adapter) == (file, adapter)).unwrap())
}

fn begin(client: &mut Client, tool: &str, arguments: &Value) -> u64 {
    client.begin("tools/call", json!({ "name": tool, "arguments": arguments }))
}

fn cancel(client: &mut Client, id: u64) {
    client.send(json!({ "method": "notifications/cancelled", "params": { "requestId": id } }));
}

fn descriptors(client: &Client) -> usize {
    std::fs::read_dir(format!("/proc/{}/fd", client.server.id())).unwrap().count()
}

/// Zombies too.
fn children(client: &Client) -> Vec<u32> {
    let parent = format!("\nPPid:\t{}\n", client.server.id());
    let pids =
        std::fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(|pid| {
        std::fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|status| status.contains(&parent))
    })
    .collect()
}

fn scratch_folders(project: &Project) -> usize {
    let entries = std::fs::read_dir(project.temp()).unwrap().flatten();
    entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("haltpoint-")).count()
}

#[track_caller]
fn assert_holds_nothing(case: &Case, idle_descriptors: usize) {
    eventually("the server has no child", || children(&case.client).is_empty());
    eventually("its descriptors close", || descriptors(&case.client) <= idle_descriptors);
}

fn launch(case: &Case, limit: usize) -> Value {
    let (args, breakpoints) = ([limit.to_string()], [case.at("DONE")]);
    json!({ "program": case.file, "adapter": case.adapter, "args": args, "breakpoints": breakpoints, "timeoutMs": 120_000 })
}

/// Goes through a whole session, and gives how long its start took and the descriptors of a server at rest.
fn rehearse(case: &mut Case, start: &Value) -> (Duration, usize) {
    let (began, idle) = (Instant::now(), descriptors(&case.client));
    assert_eq!(case.client.call("start_debugging", start.clone())["line"], case.line("DONE"));
    let took = began.elapsed();
    case.client.stop();
    assert_holds_nothing(case, idle);
    (took, idle)
}

#[test]
fn thirty_two_sessions_at_once_keep_apart_and_leave_nothing() {
    let Some(mut case) = subject("main.php", "php") else { return };
    let idle = descriptors(&case.client);
    let starts: Vec<_> = (20..52).map(|limit| (limit, launch(&case, limit))).collect();
    let calls: Vec<_> = starts.iter().map(|(_, start)| begin(&mut case.client, "start_debugging", start)).collect();
    let mut replies: Vec<_> = calls.iter().map(|_| case.client.message()).collect();
    replies.sort_by_key(|reply| reply["id"].as_u64());
    for ((limit, _), reply) in starts.iter().zip(&replies) {
        let (stop, total) = (&reply["result"]["structuredContent"], (limit * (limit - 1)).to_string());
        assert_eq!(stop["variables"]["$total"], total, "{reply}");
        let session = json!({ "sessionId": stop["sessionId"] });
        assert_has(&case.client.call("resume", session.clone())["output"], &[&total]);
        case.client.call("stop_debugging", session);
    }
    assert_holds_nothing(&case, idle);
    eventually("the temporary folders go", || scratch_folders(&case.project) == 0);
}

#[test]
fn a_fault_at_any_point_of_a_launch_leaves_nothing_and_the_next_one_works() {
    let mut chance = fastrand::Rng::with_seed(1);
    for (file, adapter) in [("main.c", "gdb"), ("main.php", "php")] {
        let Some(mut case) = subject(file, adapter) else { continue };
        let start = launch(&case, 77);
        let (took, idle) = rehearse(&mut case, &start);
        for fault in ["cancel", "server", "child", "client", "cancel", "child"] {
            let call = begin(&mut case.client, "start_debugging", &start);
            // Whenever it comes, the outcome must be the same.
            std::thread::sleep(took.mul_f64(chance.f64()));
            eprintln!("fault: {fault}");
            let server = case.client.server.id();
            match fault {
                "cancel" => cancel(&mut case.client, call),
                "child" => {
                    let others = case.project.processes().into_iter().filter(|(pid, _)| *pid != server);
                    others.take(1).for_each(|(pid, _)| kill(pid, Signal::KILL));
                    let reply = case.client.response(call).to_string();
                    assert!(!reply.contains("inside haltpoint"), "{reply}");
                }
                _ => {
                    if fault == "server" {
                        kill(server, Signal::KILL);
                    }
                    case.client = case.project.serve();
                }
            }
            case.client.stop();
            assert_holds_nothing(&case, idle);
            eventually("only the server is left", || case.project.processes().len() == 1);
        }
        rehearse(&mut case, &start);
        eventually("the temporary folders go", || scratch_folders(&case.project) == 0);
    }
}

#[test]
fn an_attached_program_runs_on_after_a_cancelled_start_or_a_step_cut_short() {
    let mut chance = fastrand::Rng::with_seed(2);
    for (file, adapter) in [("main.go", "dlv"), ("main.js", "node"), ("main.rb", "rdbg")] {
        let Some(mut case) = subject(file, adapter) else { continue };
        let port = (adapter != "dlv").then(free_port);
        let service = serve(&case, port);
        service.assert_working();
        let (pid, connect) = (port.is_none().then_some(service.child.id()), port.map(|port| port.to_string()));
        let start = json!({ "pid": pid, "connect": connect, "breakpoints": [case.at("DONE")], "timeoutMs": 120_000 });
        let (took, idle) = rehearse(&mut case, &start);
        for fault in ["cancel", "stop", "kill", "cancel"] {
            eprintln!("fault: {fault}");
            service.assert_working();
            let call = if fault == "cancel" {
                let call = begin(&mut case.client, "start_debugging", &start);
                std::thread::sleep(took.mul_f64(chance.f64()));
                call
            } else {
                case.client.call("start_debugging", start.clone());
                begin(&mut case.client, "resume", &json!({ "action": "over" }))
            };
            std::thread::sleep(Duration::from_micros(chance.u64(..2000)));
            cancel(&mut case.client, call);
            let helpers = children(&case.client);
            if fault == "kill" {
                kill(case.client.server.id(), Signal::KILL);
                case.client = case.project.serve();
            }
            case.client.stop();
            eventually("the helpers leave", || helpers.iter().all(|pid| !is_running(*pid)));
            assert_holds_nothing(&case, idle);
        }
        service.assert_working();
    }
}

#[test]
fn an_attached_ruby_program_survives_a_step_that_lands_as_the_connection_closes() {
    let Some(mut case) = subject("main.rb", "rdbg") else { return };
    let slow_close = "require 'socket'\nBasicSocket.prepend(Module.new { def close = super.tap { sleep 1 } })\n";
    let source = std::fs::read_to_string(case.project.root.join(case.file)).unwrap();
    case.project.write(case.file, &format!("{slow_close}{}", source.replace("sleep 0.02", "sleep 0.4 # REST")));
    let port = free_port();
    let service = serve(&case, Some(port));
    service.assert_working();
    case.client.call("start_debugging", json!({ "connect": port.to_string(), "breakpoints": [case.at("REST")] }));
    case.client.call("resume", json!({ "action": "over", "timeoutMs": 50 }));
    case.client.stop();
    // Long enough for every slow close to end.
    (0..3).for_each(|_| service.assert_working());
}

fn is_running(pid: u32) -> bool {
    std::fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|command| !command.is_empty())
}

#[test]
fn sigterm_to_all_of_haltpoints_processes_still_lets_go_of_an_attached_program() {
    let Some(mut case) = subject("main.c", "gdb") else { return };
    let service = serve(&case, None);
    service.assert_working();
    let start = json!({ "pid": service.child.id(), "breakpoints": [case.at("DONE")], "timeoutMs": 120_000 });
    assert_eq!(case.client.call("start_debugging", start)["state"], "stopped");
    children(&case.client).into_iter().chain([case.client.server.id()]).for_each(|pid| kill(pid, Signal::TERM));
    service.assert_working();
}

#[test]
fn the_folder_of_a_killed_server_goes_with_the_next_server_and_a_living_ones_stays() {
    let Some(mut case) = subject("main.php", "php") else { return };
    let (start, mut killed) = (launch(&case, 3), case.project.serve());
    // A session that has ended keeps its folder, and has no keeper to remove it.
    for client in [&mut case.client, &mut killed] {
        client.call("start_debugging", start.clone());
        assert_eq!(client.resume("continue")["state"], "exited");
    }
    kill(killed.server.id(), Signal::KILL);
    drop(killed);
    assert_eq!(scratch_folders(&case.project), 2);
    let mut next = case.project.serve();
    next.call("start_debugging", start);
    next.stop();
    eventually("one folder is left", || scratch_folders(&case.project) == 1);
}

#[test]
fn a_compiler_that_is_killed_is_not_taken_for_an_error_in_the_source() {
    let project = Project::with(&[("main.c", "int main(void) {}\n"), ("doomed", "#!/bin/sh\nkill -9 $$\n")]);
    project.run("chmod", &["+x", "doomed"]);
    let start = json!({ "program": "main.c", "env": { "CC": project.root.join("doomed") } });
    assert_has(project.serve().error("start_debugging", start), &["doomed was killed by SIGKILL"]);
}
