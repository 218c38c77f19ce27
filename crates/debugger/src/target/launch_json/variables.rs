//! An editor's `${variables}`. What is put in is never read again, and an unknown name stays as it is.

use std::path::{Path, PathBuf};

use host::bounds::MAX_SETTINGS_BYTES;
use toolkit::Call;

use super::{LaunchFile, Target};
use crate::pattern;

const FOLDER: &str = "${workspaceFolder}";
const MAX_NOTES: usize = 20;

pub enum Unfilled {
    /// The first variable that has no value here.
    Missing(String),
    TooLong,
}

pub struct Scope<'a> {
    pub file: &'a LaunchFile,
    call: &'a Call,
    /// What stands for the editor's open file: the call's `program`.
    pub open: Option<PathBuf>,
    pub uses_open: bool,
    pub notes: Vec<String>,
    /// The bytes that a configuration's variables have stood for so far.
    spent: usize,
}

impl<'a> Scope<'a> {
    pub fn new(file: &'a LaunchFile, given: &Target, call: &'a Call) -> Self {
        let absolute = |path: &String| call.existing(path).unwrap_or(call.cwd.join(path)).components().collect();
        let open = given.program.as_ref().map(absolute);
        Self { file, call, open, uses_open: false, notes: Vec::new(), spent: 0 }
    }

    pub fn fill(&mut self, text: &str) -> Result<String, Unfilled> {
        let (mut filled, mut done) = (String::new(), 0);
        for found in pattern!(r"\$\{([^{}:]+)(?::([^{}]*))?\}").captures_iter(text) {
            let written = found.get_match();
            let value = self.value(&found[1], found.get(2).map(|argument| argument.as_str()), written.as_str());
            self.spent += value.as_ref().map_or(0, String::len);
            if self.spent > MAX_SETTINGS_BYTES {
                return Err(Unfilled::TooLong);
            }
            filled += &text[done..written.start()];
            filled += &value.ok_or_else(|| Unfilled::Missing(written.as_str().into()))?;
            done = written.end();
        }
        Ok(filled + &text[done..])
    }

    fn value(&mut self, name: &str, argument: Option<&str>, written: &str) -> Option<String> {
        let workspace = self.file.folder.as_path();
        let path = match (name, argument) {
            ("env", Some(name)) => return Some(self.call.env.get(name).cloned().unwrap_or_default()),
            ("config", Some(name)) => return self.fill_folder(self.file.setting(name)?),
            ("input", Some(id)) => {
                let note = format!("{written} took its default.");
                let value = self.fill_folder(self.file.default_input(id)?.into());
                self.notes.extend((self.notes.len() < MAX_NOTES && !self.notes.contains(&note)).then_some(note));
                return value;
            }
            ("command" | "lineNumber" | "columnNumber" | "selectedText" | "execPath" | "defaultBuildTask", _) => {
                return None;
            }
            ("workspaceFolder" | "workspaceRoot" | "fileWorkspaceFolder" | "cwd", None) => workspace,
            ("workspaceFolder", Some(name)) => {
                [workspace].into_iter().chain(self.call.bases()).find(|folder| folder.ends_with(name))?
            }
            ("workspaceFolderBasename" | "workspaceRootFolderName", None) => workspace.file_name()?.as_ref(),
            ("userHome", None) => self.call.env.get(host::HOME_VARIABLE)?.as_ref(),
            ("pathSeparator" | "/", None) => std::path::MAIN_SEPARATOR_STR.as_ref(),
            (name, None) if name.starts_with("file") || name.starts_with("relativeFile") => {
                self.uses_open = true;
                return Some(of_file(name, self.open.as_ref()?, workspace).unwrap_or(written.into()));
            }
            _ => written.as_ref(),
        };
        Some(path.to_string_lossy().into_owned())
    }

    fn fill_folder(&self, text: String) -> Option<String> {
        let folder = self.file.folder.to_str()?;
        // With more, the text is past the limit anyway.
        Some(text.replacen(FOLDER, folder, MAX_SETTINGS_BYTES / folder.len() + 1))
    }
}

fn of_file(name: &str, file: &Path, workspace: &Path) -> Option<String> {
    let relative = file.strip_prefix(workspace).unwrap_or(file);
    let part: &Path = match name {
        "file" => file,
        "fileBasename" => file.file_name()?.as_ref(),
        "fileBasenameNoExtension" => file.file_stem()?.as_ref(),
        "fileExtname" => return Some(file.extension().map_or(String::new(), |end| format!(".{}", end.display()))),
        "fileDirname" => file.parent()?,
        "fileDirnameBasename" => file.parent()?.file_name()?.as_ref(),
        "relativeFile" => relative,
        "relativeFileDirname" => relative.parent().filter(|folder| *folder != "").unwrap_or(".".as_ref()),
        _ => return None,
    };
    Some(part.to_string_lossy().into_owned())
}
