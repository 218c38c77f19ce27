//! `list_directory`: level by level, so that a cut takes the deepest entries. No link is followed.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use host::scope::Kind;
use host::{Problem, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolkit::secrets::Style;
use toolkit::{Call, Effect, Report, Tool};

use crate::job::Job;
use crate::walk::{Globs, respecting_ignore_files};
use crate::{MAX_REPLY_BYTES, text};

const MAX_LISTED_BYTES: usize = 40_000;

pub struct ListDirectory;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Args {
    /// The folder. Default: the root.
    path: Option<String>,
    /// How many levels to list. Default 1, or all of them for a glob with a slash.
    #[schemars(title = "default 1")]
    depth: Option<usize>,
    /// List only what matches, as in a .gitignore: `*.rs`, `src/**/*.ts`, `!*.md`.
    #[schemars(extend("x-many" = true))]
    glob: Option<String>,
    /// List names that start with a dot too.
    include_hidden: Option<bool>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Listing {
    path: String,
    /// From `path`. A folder ends in `/`, and a link is `name -> target`.
    entries: Vec<String>,
    /// How many were found, listed or not.
    total: usize,
    /// Whether there are folders that were not opened, for lack of room or time.
    truncated: bool,
    hidden: usize,
}

impl Tool for ListDirectory {
    const NAME: &'static str = "list_directory";
    const DESCRIPTION: &'static str = "List a folder to some depth. Ignored folders are named but not opened.";
    const EFFECT: Effect = Effect::Read;
    const MAX_REPLY_BYTES: usize = MAX_REPLY_BYTES;
    type Args = Args;
    type Reply = Listing;

    async fn run(&self, args: Args, call: &Call) -> Result<Listing> {
        // Globs and ignore files are compiled in one go, however long that takes.
        let has_patterns = args.glob.is_some() || args.depth > Some(1);
        let work = move |job: &Job| list(job, &args);
        if has_patterns { Job::run(call, None, work).await } else { Job::read(call, work).await }
    }
}

fn list(job: &Job, args: &Args) -> Result<Listing> {
    let top = job.place_or_start(args.path.as_deref())?;
    if top.facts()?.kind != Kind::Folder {
        return Err(Problem::new(format!("{} is not a folder", top.shown()), "Use read_file or get_file_info."));
    }
    let globs = Globs::new(top.path(), args.glob.as_deref())?;
    let shows_hidden = args.include_hidden.unwrap_or(globs.names_hidden);
    let has_slash = args.glob.as_ref().is_some_and(|glob| glob.contains('/'));
    let depth = args.depth.unwrap_or(if has_slash { usize::MAX } else { 1 });
    let mut ignored = (depth > 1).then(|| respecting_ignore_files(top.path()).hidden(false).build_matchers());

    let mut listing = Listing { path: top.shown(), ..Listing::default() };
    let (mut folders, mut room) = (VecDeque::from([(PathBuf::new(), 1)]), MAX_LISTED_BYTES);
    while let Some((folder, level)) = folders.pop_front() {
        if room == 0 || job.is_over() {
            listing.truncated = true;
            break;
        }
        let place = if level == 1 { top.clone() } else { top.found(&folder) };
        let mut entries: Vec<_> = match place.entries() {
            Ok(entries) => entries
                .take_while(|_| {
                    listing.truncated = job.is_over();
                    !listing.truncated
                })
                .collect(),
            Err(problem) if level == 1 => return Err(problem),
            Err(_) => {
                listing.add(format!("{}/ (cannot be read)", folder.display()), &mut room);
                continue;
            }
        };
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        for entry in entries {
            let path = if level == 1 { Cow::from(Path::new(&entry.name)) } else { folder.join(&entry.name).into() };
            let is_folder = entry.kind == Kind::Folder;
            if globs.leave_out(&path, is_folder) {
                continue;
            }
            if !shows_hidden && entry.name.as_encoded_bytes().starts_with(b".") {
                listing.hidden += 1;
                continue;
            }
            let mut is_ignored = || {
                entry.name == ".git" || ignored.iter_mut().flatten().any(|rules| rules.matched(&path, true).is_ignore())
            };
            let is_closed = is_folder && level < depth && is_ignored();
            // One entry is one line.
            let mut line = path.to_string_lossy().into_owned();
            if line.contains(char::is_control) {
                line = format!("{line:?}");
            }
            match &entry.target {
                Some(target) => line += &format!(" -> {}", target.to_string_lossy().replace('\n', "\\n")),
                None if is_closed => line += "/ (ignored, not opened)",
                None if is_folder => line += "/",
                None => {}
            }
            if !is_folder || is_closed || globs.name_folder(&path) {
                listing.add(line, &mut room);
            }
            if is_folder && level < depth && !is_closed {
                folders.push_back((path.into_owned(), level + 1));
            }
        }
    }
    listing.entries.sort_unstable();
    let plain = listing.entries.join("\n");
    let masked = job.secrets.mask_file(&plain, Style::Source);
    if masked != plain {
        listing.entries = masked.lines().map(Into::into).collect();
    }
    Ok(listing)
}

impl Listing {
    fn add(&mut self, entry: String, room: &mut usize) {
        self.total += 1;
        *room = room.saturating_sub(entry.len() + 3);
        if *room > 0 {
            self.entries.push(entry);
        }
    }
}

impl Report for Listing {
    const MASKED: &'static [&'static str] = &["entries"];

    fn shrink(&mut self) -> bool {
        text::drop_some(&mut self.entries)
    }

    fn render(&self) -> String {
        let (listed, total) = (self.entries.len(), self.total);
        let more = if self.truncated { " or more" } else { "" };
        let notes = [
            (total == 0 && !self.truncated).then(|| "no entries".into()),
            (listed < total || self.truncated)
                .then(|| format!("{listed} of {total}{more} entries; narrow it by path, depth or glob")),
            (self.hidden > 0).then(|| format!("{} hidden; includeHidden lists them", self.hidden)),
        ];
        text::with_notes(&self.entries, notes.into_iter().flatten())
    }
}
