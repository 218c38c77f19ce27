//! File work that does not hold up the server. It ends when its time is up or its call is cancelled.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use host::scope::{Place, Scope};
use host::{Result, files};
use toolkit::Call;
use toolkit::secrets::{Secrets, Style};

const MAX_DOTENV_BYTES: u64 = 64 << 10;
/// How long work may keep the server's own thread.
const BRIEF_TIME: Duration = Duration::from_millis(1);

pub struct Job {
    pub scope: Scope,
    pub secrets: Arc<Secrets>,
    deadline: Instant,
    caller: Weak<()>,
    was_cut_short: AtomicBool,
}

impl Job {
    /// Runs on another thread.
    pub async fn run<T: Send + 'static>(
        call: &Call,
        timeout_ms: Option<u64>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let waiting = Arc::new(());
        let (job, roots) = (Self::new(call, toolkit::timeout(timeout_ms), &waiting)?, call.roots.clone());
        host::blocking(move || work(job.knowing_dotenvs(&roots))).await
    }

    /// For work that only reads, and asks [`Self::is_over`] as it goes. Waking another thread costs more than reading a
    /// small file, so it starts on this one, and again on another if it turns out to be long.
    pub async fn read<T: Send + 'static>(call: &Call, work: impl Fn(&Self) -> Result<T> + Send + 'static) -> Result<T> {
        let waiting = Arc::new(());
        let job = Self::new(call, BRIEF_TIME, &waiting)?;
        let attempt = work(job.knowing_dotenvs(&call.roots));
        if job.was_cut_short.into_inner() { Self::run(call, None, work).await } else { attempt }
    }

    fn new(call: &Call, time: Duration, waiting: &Arc<()>) -> Result<Self> {
        Ok(Self {
            scope: call.scope()?,
            secrets: call.secrets.clone(),
            deadline: Instant::now() + time,
            caller: Arc::downgrade(waiting),
            was_cut_short: AtomicBool::new(false),
        })
    }

    /// So that a copy of one of the project's secrets is masked before anyone has read the original.
    fn knowing_dotenvs(&self, roots: &[PathBuf]) -> &Self {
        let dotenvs = roots.iter().flat_map(|root| [".env", ".env.local"].map(|name| root.join(name)));
        for path in dotenvs.filter(|path| path.metadata().is_ok_and(|file| file.len() <= MAX_DOTENV_BYTES)) {
            self.secrets.learn_file(&files::read_text(&path).unwrap_or_default(), Style::Settings);
        }
        self
    }

    pub fn is_over(&self) -> bool {
        let is_over = self.caller.strong_count() == 0 || Instant::now() >= self.deadline;
        if is_over {
            self.was_cut_short.store(true, Relaxed);
        }
        is_over
    }

    pub fn place_or_start(&self, path: Option<&str>) -> Result<Place> {
        path.map_or_else(|| self.scope.start(), |path| self.scope.place(path))
    }

    /// A link such as `.env` may say more about a file than the name that it leads to.
    pub fn style_of(&self, place: &Place) -> Style {
        match self.secrets.style_of(place.path()) {
            Style::Plain => self.secrets.style_of(place.named()),
            style => style,
        }
    }
}
