//! All that a parse of a spec has asked of the file system, so that a later call can tell whether it would get the same.
//!
//! The texts are compared, which costs little beside parsing them and, unlike a file's times, misses no change. It is all
//! asked again through the later call's own scope.

use std::path::{Path, PathBuf};

use host::Result;
use host::scope::{Place, Scope};

/// A file's real path, and how replies give it.
type Name = (PathBuf, String);

pub struct Sources {
    main: Name,
    /// Where each path in a reference led, or why it did not.
    places: Vec<(PathBuf, Result<Name, String>)>,
    texts: Vec<(PathBuf, Result<String>)>,
}

fn name(place: &Place) -> Name {
    (place.path().into(), place.shown())
}

fn outcome<'a, T, U>(result: &'a Result<T>, of: impl Fn(&'a T) -> U) -> Result<U, String> {
    result.as_ref().map(of).map_err(|problem| problem.cause.clone())
}

impl Sources {
    pub fn new(main: &Place) -> Self {
        Self { main: name(main), places: Vec::new(), texts: Vec::new() }
    }

    pub fn place(&mut self, scope: &Scope, path: &Path) -> Result<Place> {
        let place = scope.place(path);
        self.places.push((path.into(), outcome(&place, name)));
        place
    }

    pub fn read(&mut self, place: &Place) -> Result<&str> {
        self.texts.push_mut((place.path().into(), place.read_text())).1.as_deref().map_err(Clone::clone)
    }

    pub fn are_unchanged(&self, scope: &Scope, main: &Place) -> bool {
        self.main == name(main)
            && self.places.iter().all(|(path, then)| outcome(&scope.place(path), name) == *then)
            && self.texts.iter().all(|(path, then)| {
                let now = scope.place(path).and_then(|place| place.read_text());
                outcome(&now, String::as_str) == outcome(then, String::as_str)
            })
    }
}
