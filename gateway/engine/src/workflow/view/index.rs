//! The list of runs. Each file's header is read once, and the rest only for a run that is asked about.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use clotho_gateway_base::journal;
use clotho_shared::Home;
use clotho_shared::files::{self, Stamp};
use clotho_shared::text::{contains_words, one_line};
use clotho_shared::wire::{FindRuns, RunInfo, RunPage, RunRow, RunState};

use super::reader::Reader;
use crate::workflow::Record;
use crate::workflow::record::stored::StoredRun;

const MAX_PAGE: usize = 200;
const MAX_READERS: usize = 64;
/// How many of those may be of runs that have ended.
const MAX_IDLE_READERS: usize = 4;
const MAX_ERROR: usize = 400;

#[derive(Default)]
pub(crate) struct RunIndex {
    entries: HashMap<PathBuf, Entry>,
    readers: Readers,
}

struct Entry {
    row: RunRow,
    /// It orders the runs that began within one second.
    created: SystemTime,
    /// That of the file when `row` was made from all of it.
    read_at: Option<Stamp>,
}

/// The one that was used last comes first.
#[derive(Default)]
struct Readers(VecDeque<Reader>);

impl RunIndex {
    pub(crate) fn find(&mut self, home: &Home, request: &FindRuns) -> RunPage {
        self.follow_folder(&home.runs());
        let text = request.text.trim().to_lowercase();
        let mut found: Vec<_> = self.entries.iter_mut().collect();
        found.retain(|(_, entry)| entry.has_text(&text) && (request.job.is_none() || entry.row.job == request.job));
        if request.status.is_some() {
            found.retain_mut(|(path, entry)| entry.refresh(path, &mut self.readers).status == request.status);
        }
        found.sort_by(|(_, a), (_, b)| b.order().cmp(&a.order()));

        let total = found.len();
        let page = found.into_iter().skip(request.offset).take(request.limit.min(MAX_PAGE));
        RunPage { runs: page.map(|(path, entry)| entry.refresh(path, &mut self.readers).clone()).collect(), total }
    }

    /// The run as its file is now.
    pub(crate) fn open(&mut self, home: &Home, id_prefix: &str) -> Result<&Reader> {
        let (id, path) = match journal::path_of(&home.runs(), id_prefix).filter(|path| path.exists()) {
            Some(path) => (id_prefix.to_owned(), path),
            None => Record::find(home, id_prefix).map(|file| (file.id, file.path))?,
        };
        self.readers.get(&id, &path)
    }

    fn follow_folder(&mut self, folder: &Path) {
        let mut known = std::mem::take(&mut self.entries);
        for path in files::entries_of(folder) {
            if let Some(entry) = known.remove(&path).or_else(|| Entry::new(&path)) {
                self.entries.insert(path, entry);
            }
        }
    }
}

impl Entry {
    /// `None` for a file that is not a run's.
    fn new(path: &Path) -> Option<Self> {
        let id = path.file_name()?.to_str()?.strip_suffix(".jsonl")?;
        let file = path.metadata().ok()?;
        let created = file.created().or_else(|_| file.modified()).ok()?;
        let row = match StoredRun::read_header(id, path) {
            Ok(run) => row_of(&run.info, None),
            Err(_) => {
                let started = jiff::Timestamp::try_from(created).map(|time| format!("{time:.0}")).unwrap_or_default();
                RunRow { id: id.into(), started, ..RunRow::default() }
            }
        };
        Some(Self { row, created, read_at: None })
    }

    /// `text` is in lower case.
    fn has_text(&self, text: &str) -> bool {
        let RunRow { id, workflow, job, .. } = &self.row;
        id.starts_with(text) || job.iter().chain([workflow]).any(|name| contains_words(name, text))
    }

    fn order(&self) -> impl Ord {
        (&self.row.started, self.created, &self.row.id)
    }

    fn refresh(&mut self, path: &Path, readers: &mut Readers) -> &RunRow {
        let stamp = Some(files::stamp(path));
        // A run can lose its writer with no change to its file.
        if self.read_at != stamp || self.row.status == Some(RunState::Running) {
            self.read_at = stamp;
            self.row = match readers.get(&self.row.id, path) {
                Ok(reader) => row_of(&reader.run.info, reader.cause().and_then(|step| step.error.as_deref())),
                Err(error) => RunRow { status: None, error: Some(format!("{error:#}")), ..self.row.clone() },
            };
        }
        &self.row
    }
}

impl Readers {
    fn get(&mut self, id: &str, path: &Path) -> Result<&Reader> {
        let position = self.0.iter().position(|reader| reader.run.info.id == id);
        let kept = position.and_then(|position| self.0.remove(position)).filter(Reader::is_current);
        let mut reader = kept.map_or_else(|| Reader::open(id, path), Ok)?;
        reader.catch_up()?;

        let mut idle = 0;
        self.0.retain(|other| {
            let is_running = other.run.info.status == RunState::Running;
            idle += usize::from(!is_running);
            is_running || idle < MAX_IDLE_READERS
        });
        self.0.push_front(reader);
        self.0.truncate(MAX_READERS);
        Ok(&self.0[0])
    }
}

/// A run's own error only names the step that failed, and `cause` is that step's.
fn row_of(run: &RunInfo, cause: Option<&str>) -> RunRow {
    let reasons: Vec<_> = run.error.as_deref().into_iter().chain(cause).collect();
    RunRow {
        id: run.id.clone(),
        workflow: run.workflow.clone(),
        job: run.job.clone(),
        started: run.started.clone(),
        status: Some(run.status),
        error: (!reasons.is_empty()).then(|| one_line(&reasons.join(": "), MAX_ERROR)),
        undelivered: None,
        duration_ms: run.duration_ms,
        tokens: run.tokens.total,
    }
}
