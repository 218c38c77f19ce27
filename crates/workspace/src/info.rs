//! `get_file_info`.

use host::Result;
use host::scope::{Kind, Place};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolkit::{Call, Effect, Report, Tool, text::count};

use crate::job::Job;
use crate::read::{open_text, skip_lines};

pub struct GetFileInfo;

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    /// The file or folder, absolute or from the root.
    path: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Info {
    path: String,
    #[serde(rename = "type")]
    kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    link_target: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mime_type: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    binary: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    line_count: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mode: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    modified: Option<String>,
}

impl Tool for GetFileInfo {
    const NAME: &'static str = "get_file_info";
    const DESCRIPTION: &'static str = "A path's type, size, MIME type, line count, mode, time and link target.";
    const EFFECT: Effect = Effect::Read;
    type Args = Args;
    type Reply = Info;

    async fn run(&self, args: Args, call: &Call) -> Result<Info> {
        Job::read(call, move |job| describe(job, &args.path)).await
    }
}

fn describe(job: &Job, path: &str) -> Result<Info> {
    let place = job.scope.place(path)?;
    let link_target = std::fs::read_link(place.named()).ok().map(|target| target.display().to_string());
    let mut info = Info { path: path.into(), link_target, ..Info::default() };
    let facts = match place.facts() {
        Err(_) if info.link_target.is_some() => return Ok(Info { kind: "broken symlink".into(), ..info }),
        facts => facts?,
    };
    info.kind = match facts.kind {
        Kind::File => "file",
        Kind::Folder => "directory",
        Kind::Link => "symlink",
        Kind::Special => "special file",
    }
    .into();
    info.mode = Some(format!("{:o}", facts.mode));
    let modified = facts.modified.and_then(|time| jiff::Timestamp::try_from(time).ok());
    info.modified = modified.map(|time| format!("{time:.0}"));
    if facts.kind == Kind::File {
        let text = open_text(&place);
        info.binary = matches!(text, Ok(None));
        info.line_count = text.ok().flatten().and_then(|mut text| skip_lines(job, &mut text, u64::MAX).ok());
        (info.size, info.mime_type) = (Some(facts.bytes), Some(mime_type(&place, info.binary)));
    }
    Ok(info)
}

/// By extension, unless the content says otherwise: a `.ts` file that is text is no video.
pub fn mime_type(place: &Place, is_binary: bool) -> String {
    let fits = |mime: &&str| match mime.split_once('/') {
        Some(("text", _)) => !is_binary,
        Some(("video" | "audio", _) | (_, "octet-stream")) => is_binary,
        _ => true,
    };
    let unknown = if is_binary { "application/octet-stream" } else { "text/plain" };
    mime_guess::from_path(place.path()).iter_raw().find(fits).unwrap_or(unknown).into()
}

impl Report for Info {
    fn render(&self) -> String {
        let parts = [
            self.link_target.as_ref().map(|target| format!("symlink to {target}")),
            Some(format!("{}{}", if self.binary { "binary " } else { "" }, self.kind)),
            self.size.map(|size| count(size, "byte")),
            self.line_count.map(|lines| count(lines, "line")),
            self.mime_type.clone(),
            self.mode.as_ref().map(|mode| format!("mode {mode}")),
            self.modified.as_ref().map(|time| format!("modified {time}")),
        ];
        format!("{}: {}", self.path, parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}
