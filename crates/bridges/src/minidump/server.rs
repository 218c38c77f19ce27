//! Answers DAP requests from a dump that has been read. A frame's id is also the reference of its registers.

use serde_json::{Value, json};

use super::crash::{Crash, Frame, Thread, module_name};
use crate::client::{Answer, Client, Requests};

pub async fn serve(crash: Crash, client: Client, mut requests: Requests) {
    while let Some(request) = requests.recv().await {
        client.respond(&request, answer(&crash, &request.command, &request.arguments));
        match request.command.as_str() {
            "attach" => client.event("initialized", json!({})),
            "configurationDone" => client.event("stopped", stopped(&crash)),
            _ => {}
        }
    }
}

fn answer(crash: &Crash, command: &str, arguments: &Value) -> Answer {
    Ok(match command {
        "initialize" => json!({ "supportsConfigurationDoneRequest": true, "supportsDisassembleRequest": true,
            "supportsModulesRequest": true }),
        "attach" | "configurationDone" => json!({}),
        "threads" => {
            let threads = crash.threads.iter().map(|thread| json!({ "id": thread.id, "name": thread.name }));
            json!({ "threads": Value::from_iter(threads) })
        }
        "stackTrace" => stack_trace(crash, arguments)?,
        "scopes" => {
            frame(crash, &arguments["frameId"])?;
            json!({ "scopes": [{ "name": "Context", "presentationHint": "locals",
                "variablesReference": arguments["frameId"], "expensive": false }] })
        }
        "variables" => {
            let registers = frame(crash, &arguments["variablesReference"])?.registers.valid.iter();
            let variables =
                registers.map(|(name, value)| json!({ "name": name, "value": hex(*value), "variablesReference": 0 }));
            json!({ "variables": Value::from_iter(variables) })
        }
        "evaluate" => evaluate(crash, arguments)?,
        "modules" => {
            let modules = crash.modules.iter();
            let modules =
                modules.map(|path| json!({ "id": module_name(path), "name": module_name(path), "path": path }));
            json!({ "modules": Value::from_iter(modules), "totalModules": crash.modules.len() })
        }
        "disassemble" => disassemble(crash, arguments)?,
        _ => return Err(format!("A minidump is a record of a past moment, and does not support `{command}`")),
    })
}

fn hex(value: u64) -> String {
    format!("{value:#x}")
}

fn stopped(crash: &Crash) -> Value {
    let mut body = match &crash.exception {
        Some(fault) => json!({ "reason": "exception", "text": fault.reason, "description": fault.description }),
        None => json!({ "reason": "pause" }),
    };
    body["threadId"] = crash.stopped_thread.into();
    body["allThreadsStopped"] = true.into();
    body
}

fn thread<'a>(crash: &'a Crash, id: &Value) -> Result<&'a Thread, String> {
    crash.threads.iter().find(|thread| *id == thread.id).ok_or_else(|| format!("The dump has no thread {id}"))
}

fn frame<'a>(crash: &'a Crash, id: &Value) -> Result<&'a Frame, String> {
    let index = id.as_u64().and_then(|id| usize::try_from(id).ok()?.checked_sub(1));
    index.and_then(|index| crash.frames.get(index)).ok_or_else(|| format!("The dump has no frame {id}"))
}

fn stack_trace(crash: &Crash, arguments: &Value) -> Answer {
    let all = thread(crash, &arguments["threadId"])?.frames.clone();
    let count = |name: &str| arguments[name].as_u64().and_then(|count| usize::try_from(count).ok());
    let levels = count("levels").filter(|levels| *levels > 0).unwrap_or(usize::MAX);
    let frames = all.clone().skip(count("startFrame").unwrap_or(0)).take(levels).map(|index| {
        let Frame { place, module, registers } = &crash.frames[index];
        let mut frame = json!({ "id": index + 1, "name": place.function, "line": place.line.unwrap_or(0), "column": 0,
            "instructionPointerReference": hex(registers.pc) });
        if let Some(path) = &place.file {
            frame["source"] = json!({ "path": path });
        }
        if let Some(module) = module {
            frame["moduleId"] = json!(module);
        }
        frame
    });
    Ok(json!({ "stackFrames": Value::from_iter(frames), "totalFrames": all.len() }))
}

fn evaluate(crash: &Crash, arguments: &Value) -> Answer {
    let top = json!(thread(crash, &json!(crash.stopped_thread))?.frames.start + 1);
    let registers = &frame(crash, arguments.get("frameId").filter(|id| !id.is_null()).unwrap_or(&top))?.registers;
    let expression = arguments["expression"].as_str().unwrap_or_default().trim();
    let wanted = expression.strip_prefix('$').unwrap_or(expression);
    let mut known = registers.valid.iter().copied().chain([("pc", registers.pc), ("sp", registers.sp)]);
    let (_, value) = known.find(|(name, _)| *name == wanted).ok_or_else(|| {
        let names: Vec<&str> = registers.valid.iter().map(|(name, _)| *name).collect();
        format!("A minidump holds registers and stacks but no variables. This frame has {}", names.join(", "))
    })?;
    Ok(json!({ "result": hex(value), "variablesReference": 0 }))
}

fn disassemble(crash: &Crash, arguments: &Value) -> Answer {
    let instruction = crash.exception.as_ref().and_then(|exception| exception.instruction.as_ref());
    let (address, text) = instruction.ok_or("No crashing instruction can be decoded from this dump")?;
    // Asked about another address, this text would be a wrong answer.
    let asked = arguments["memoryReference"].as_str().and_then(|text| text.strip_prefix("0x"));
    if asked.is_some_and(|digits| u64::from_str_radix(digits, 16) != Ok(*address)) {
        return Err(format!("Only the crashing instruction, at {address:#x}, can be decoded from a minidump"));
    }
    Ok(json!({ "instructions": [{ "address": hex(*address), "instruction": text }] }))
}
