//! Ruby under rdbg.

use serde_json::json;

use crate::harness::{Project, adapters, assert_has, list};

const SHOP: &str = "module Shop
  module Prices
    def Prices::net(gross, rate)
      return 0 if (
        gross.nil? or
        rate.nil?
      )
      return gross unless rate > 0
      if gross > 100
        return [gross,
                rate]
          .sum
      end
      gross - rate
    end
  end
end
[[10, 2], [20, 0], [200, 3]].each { |gross, rate| Shop::Prices.net(gross, rate) }
";

const BUSY: &str = "def now = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID)
def spin(seconds)
  stop = now + seconds
  sum = 0
  sum += 1 while now < stop
end
def rest = sleep(0.01)
case ARGV[0]
when 'bursts' then 60.times { spin(0.015); rest }
when 'thread' then Thread.new { spin(1) }.join
when 'both' then Thread.new { sleep 0.3; exit! 0 }; spin(600)
else spin(600)
end
p Process.waitall
";

fn project(text: &str) -> Option<Project> {
    adapters(&["rdbg"]).pop().map(|_| Project::with(&[("main.rb", text)]))
}

#[test]
fn a_line_of_a_long_statement_is_hit_where_the_statement_starts() {
    let Some(project) = project(SHOP) else { return };
    let mut client = project.serve_text();
    for (line, hits, used) in [(4, "3 hits", 5), (6, "3 hits", 5), (7, "3 hits", 5), (12, "1 hit", 10)] {
        let reply = client.text("trace", json!({ "program": "main.rb", "at": format!("main.rb:{line}") }));
        assert_has(reply, &[hits, &format!("so it used main.rb:{used}")]);
    }
    let reply = client.text("start_debugging", json!({ "program": "main.rb", "breakpoints": ["main.rb:4"] }));
    assert_has(reply, &["main.rb:5", "gross"]);
}

#[test]
fn a_call_is_followed_past_a_return_that_was_not_taken() {
    let Some(project) = project(SHOP) else { return };
    let reply = project.serve_text().text("trace", json!({ "program": "main.rb", "at": "main.rb:3" }));
    assert_has(reply, &["returned 8", "14 gross - rate", "returned 20", "returned 203"]);
}

#[test]
fn a_method_defined_on_a_named_module_is_found_by_name() {
    let Some(project) = project(SHOP) else { return };
    let mut client = project.serve_text();
    for at in ["net", "Prices::net", "Shop::Prices.net", "main.rb:net"] {
        assert_has(client.text("trace", json!({ "program": "main.rb", "at": at })), &["3 calls"]);
    }
}

#[test]
fn a_profile_finds_work_between_waits_and_in_a_thread() {
    let Some(project) = project(BUSY) else { return };
    let mut client = project.serve();
    for way in ["bursts", "thread"] {
        let reply = client.call("profile", json!({ "program": "main.rb", "args": [way] }));
        assert!(reply["samples"].as_u64() > Some(30) && reply["exitCode"] == 0, "{reply}");
        let spin = list(&reply["functions"]).iter().find(|entry| entry["function"].to_string().contains("spin"));
        assert!(spin.is_some_and(|spin| spin["totalPercent"].as_u64() > Some(60)), "{reply}");
    }
    // Sampling must not keep a thread from its turn.
    assert_eq!(client.call("profile", json!({ "program": "main.rb", "args": ["both"] }))["exitCode"], 0);
    let reply = client.call("profile", json!({ "program": "main.rb", "durationMs": 500 }));
    assert_has(&reply["outcome"], &["raise durationMs"]);
    assert_has(client.error("profile", json!({ "program": "main.rb", "kind": "memory" })), &["not available"]);
}

#[test]
fn a_debug_session_pauses_after_a_profile() {
    let Some(project) = project(BUSY) else { return };
    let mut client = project.serve();
    let started = client.call("start_debugging", json!({ "program": "main.rb", "breakpoints": ["main.rb:4"] }));
    let reply = client.call("profile", json!({ "sessionId": started["sessionId"], "durationMs": 1000 }));
    assert!(reply["samples"].as_u64() > Some(5) && reply["state"] == "running", "{reply}");
    assert_has(client.resume("pause"), &["stopped", "spin"]);
}

#[test]
fn a_deep_field_does_not_hide_the_short_ones() {
    let text = "class Node\n  def initialize(parent, name)\n    @parent, @note, @name = parent, nil, name\n  end\nend\n\
        def visit(nodes)\n  nodes.size\nend\nvisit([Node.new(Node.new(nil, 'root' * 60), 'leaf')])\n";
    let Some(project) = project(text) else { return };
    assert_has(
        project.serve_text().text("trace", json!({ "program": "main.rb", "at": "visit" })),
        &[" @name: \"leaf\""],
    );
}

#[test]
fn a_pause_lands_while_files_load() {
    let Some(project) = project("loop { load './part.rb' }\n") else { return };
    project.write("part.rb", "size = 1\n");
    let mut client = project.serve();
    client.call("start_debugging", json!({ "program": "main.rb", "timeoutMs": 0 }));
    for _ in 0..5 {
        assert_eq!(client.resume("pause")["state"], "stopped");
        client.call("resume", json!({ "timeoutMs": 50 }));
    }
}

#[test]
fn a_methods_last_line_shows_what_it_changed_under_the_shortest_path() {
    let text = "class Shelf\n  def initialize\n    @count = 5\n    @label = Struct.new(:name, :shelf).new('a label with a long name', self)\n  end\n\
        \n  def take(n)\n    label = @label\n    @count -= n\n  end\nend\nShelf.new.take(2)\n";
    if adapters(&["rdbg"]).is_empty() {
        return;
    }
    let project = Project::with(&[("main.rb", text)]);
    let reply = project.serve_text().text("trace", json!({ "program": "main.rb", "at": "take" }));
    assert_has(reply, &["@count -= n  → @count=3"]);
}
