//! The tokens that each chat and each run has spent: a file for each, with a line for each request to a model.
//!
//! These files are apart from the chats, so that a report reads no chat, and so that spending outlives its chat.
//! Each line has the totals so far, so that a total costs one line however long the file is.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use clotho_gateway_base::journal::{self, Versioned};
use clotho_shared::blocking::run_blocking;
use clotho_shared::lines::{ReversedLines, end_torn_line};
use clotho_shared::wire::Usage;
use clotho_shared::{Home, files};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Model, TokenCounts};

const VERSION: u32 = 1;
const CHAT_PREFIX: &str = "chat-";
const RUN_PREFIX: &str = "run-";

/// Sub-agents and a run's steps spend side by side, and each line builds on the one before it.
static WRITING: Mutex<()> = Mutex::new(());

pub(crate) type UsageByModel = BTreeMap<String, Usage>;

#[derive(Serialize, Deserialize)]
struct Line {
    /// When the request ended, in RFC 3339.
    time: String,
    /// When its turn began, which is the same for each request of that turn.
    turn: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    workflow: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    job: Option<String>,
    model: String,
    usage: Usage,
    totals: UsageByModel,
}

/// Records the requests of one turn.
pub(crate) struct Ledger {
    path: Option<PathBuf>,
    workflow: Option<String>,
    job: Option<String>,
    began: SystemTime,
}

/// The file of one chat or one run.
pub(crate) struct UsageFile {
    pub id: String,
    pub is_chat: bool,
    pub path: PathBuf,
}

#[derive(Default)]
pub(crate) struct Spending {
    pub workflow: Option<String>,
    pub job: Option<String>,
    pub models: UsageByModel,
    /// Empty unless it was read since a time.
    pub requests: Vec<Request>,
}

pub(crate) struct Request {
    pub time: SystemTime,
    pub model: String,
    pub usage: Usage,
}

impl Ledger {
    pub(crate) fn of_chat(home: Option<&Home>, id: &str) -> Self {
        let path = home.and_then(|home| path_of(home, CHAT_PREFIX, id));
        Self { path, workflow: None, job: None, began: SystemTime::now() }
    }

    pub(crate) fn of_run(home: Option<&Home>, id: &str, workflow: &str) -> Self {
        let path = home.and_then(|home| path_of(home, RUN_PREFIX, id));
        Self { path, workflow: Some(workflow.into()), job: None, began: SystemTime::now() }
    }

    pub(crate) fn for_job(self, job: Option<&str>) -> Self {
        Self { job: job.map(Into::into), ..self }
    }

    /// Returns the total of the chat or the run so far.
    pub(crate) fn record(&self, model: &Model, tokens: TokenCounts) -> Result<Usage> {
        let usage = tokens.priced_for(model);
        let Some(path) = &self.path else { return Ok(usage) };
        run_blocking(|| self.append(path, model.label(), usage)).context("the usage of this turn was not saved")
    }

    fn append(&self, path: &Path, model: String, usage: Usage) -> Result<Usage> {
        let _one_writer = WRITING.lock();
        let mut totals = if path.exists() { read(path, None)?.models } else { UsageByModel::new() };
        *totals.entry(model.clone()).or_default() += usage;
        let total = totals.values().copied().sum();

        let line = Line {
            time: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
            turn: humantime::format_rfc3339_millis(self.began).to_string(),
            workflow: self.workflow.clone(),
            job: self.job.clone(),
            model,
            usage,
            totals,
        };
        let line = journal::line_of(&Versioned { version: VERSION, header: line })?;

        files::create_private_folder(path.parent().unwrap_or(path))?;
        let written = files::private_append().open(path).and_then(|mut file| {
            end_torn_line(&file)?;
            file.write_all(line.as_bytes())
        });
        written.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(total)
    }
}

/// All of these block.
impl UsageFile {
    pub(crate) fn of_chat(home: &Home, id: &str) -> Option<Self> {
        let path = path_of(home, CHAT_PREFIX, id).filter(|path| path.exists())?;
        Some(Self { id: id.into(), is_chat: true, path })
    }

    /// Those that may have a line since that time. None is opened.
    pub(crate) fn list(home: &Home, since: Option<SystemTime>) -> Vec<Self> {
        let files = journal::latest(&home.usage(), "").into_iter();
        let recent = files.filter(|file| since.is_none_or(|since| file.updated >= since));
        let ours = recent.filter_map(|file| {
            let chat = file.id.strip_prefix(CHAT_PREFIX);
            let id = chat.or_else(|| file.id.strip_prefix(RUN_PREFIX))?;
            Some(Self { id: id.into(), is_chat: chat.is_some(), path: file.path })
        });
        ours.collect()
    }

    pub(crate) fn read(&self, since: Option<SystemTime>) -> Result<Spending> {
        read(&self.path, since)
    }
}

impl Spending {
    pub(crate) fn total(&self) -> Usage {
        self.models.values().copied().sum()
    }
}

fn path_of(home: &Home, prefix: &str, id: &str) -> Option<PathBuf> {
    // This checks the id.
    journal::path_of(&home.usage(), id).map(|path| path.with_file_name(format!("{prefix}{id}.jsonl")))
}

fn read(path: &Path, since: Option<SystemTime>) -> Result<Spending> {
    let lines = ReversedLines::new(journal::open_to_read(path)?)?;
    let mut spending = Spending::default();
    for line in lines.filter_map(|line| journal::parse_entry::<Versioned<Line>>(line, path)) {
        let Versioned { version, header: line } = line?;
        ensure!(version <= VERSION, "{} was written by a newer clotho; upgrade this one", path.display());
        let Some(since) = since else {
            return Ok(Spending { workflow: line.workflow, job: line.job, models: line.totals, requests: Vec::new() });
        };

        let damaged = || format!("{} has a time that is not valid; fix the file, or move it away", path.display());
        let time = humantime::parse_rfc3339(&line.time).with_context(damaged)?;
        if time < since {
            break;
        }
        spending.workflow = line.workflow;
        spending.job = line.job;
        *spending.models.entry(line.model.clone()).or_default() += line.usage;
        spending.requests.push(Request { time, model: line.model, usage: line.usage });
    }
    Ok(spending)
}
