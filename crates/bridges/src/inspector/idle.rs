//! What keeps a program alive while it runs no JavaScript.

use serde_json::{Value, json};

use super::frames::Frame;
use super::scripts::Location;
use super::session::{AGENT, Session, agent_call};
use super::values::GROUP;
use super::{items, text};

const MAX_HOLDERS: usize = 6;
const MAX_TIMERS: usize = 3;

impl Session {
    pub(super) async fn idle_frame(&mut self) -> Frame {
        let awaited = self.ask("waitingFor", json!([])).await.unwrap_or_default();
        let mut awaited: Vec<String> = items(&awaited).iter().map(|one| text(one).into()).take(MAX_HOLDERS).collect();
        if let Some(timer) = awaited.iter_mut().find(|one| *one == "a timer")
            && let Some(places) = self.timer_places().await.filter(|places| !places.is_empty())
        {
            *timer += &format!(" that runs {}", places.join(" or "));
        }
        Frame::named(match awaited.is_empty() {
            true => "the event loop".into(),
            false => format!("the event loop, held by {}", awaited.join(", ")),
        })
    }

    /// Where the callbacks of the pending timers are, the project's first.
    async fn timer_places(&mut self) -> Option<Vec<String>> {
        // Node exports no list of its timers, but the function that clears one has it in scope.
        let clear = json!({ "expression": format!("{AGENT}.clearInterval") });
        let scopes =
            self.property(&self.ask_in_group("Runtime.evaluate", clear).await?["result"], "[[Scopes]]").await?;
        let lists = self.property(&self.property(&scopes, "0").await?, "timerListMap").await?;
        let (method, params) = agent_call("timerCallbacks", &[&lists]);
        let callbacks = self.properties(&self.ask_in_group(method, params).await?["result"]).await?;
        let mut frames = Vec::new();
        for callback in items(&callbacks["result"]).iter().filter(|one| one["value"]["type"] == "function") {
            if let Some(at) = self.property(&callback["value"], "[[FunctionLocation]]").await {
                frames.push(self.frame("", &Location::of(&at["value"])).await);
            }
        }
        frames.sort_by_key(|frame| (!frame.is_project(), frame.path.clone(), frame.at));
        let place =
            |frame: &Frame| Some(format!("{}:{}", host::paths::file_name(frame.path.as_ref()?), frame.at.0 + 1));
        let mut places: Vec<String> = frames.iter().filter_map(place).collect();
        places.dedup();
        places.truncate(MAX_TIMERS);
        Some(places)
    }

    async fn ask_in_group(&self, method: &str, mut params: Value) -> Option<Value> {
        params["objectGroup"] = GROUP.into();
        self.wire.call(method, params).await.ok()
    }

    async fn property(&self, object: &Value, name: &str) -> Option<Value> {
        let all = self.properties(object).await?;
        let mut both = items(&all["result"]).iter().chain(items(&all["internalProperties"]));
        both.find(|one| one["name"] == name).map(|one| one["value"].clone())
    }

    async fn properties(&self, object: &Value) -> Option<Value> {
        let params = json!({ "objectId": object.get("objectId")?, "ownProperties": true });
        self.wire.call("Runtime.getProperties", params).await.ok()
    }
}
