use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use clotho_shared::files;
use clotho_shared::wire::{CallPage, CallSum, CallSums};
use serde_json::{Value, json};

use super::page::PAGE_SIZE;
use super::*;

/// 2026-12-25T00:00:00Z.
const MIDNIGHT: u64 = 1_798_156_800;

struct Log {
    folder: tempfile::TempDir,
    index: CallIndex,
}

impl Log {
    fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), index: CallIndex::default() }
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("calls.jsonl")
    }

    fn append(&self, text: &str) {
        files::private_append().open(self.path()).unwrap().write_all(text.as_bytes()).unwrap();
    }

    fn rotate(&self) {
        let generations: Vec<_> = files::generations(&self.path()).collect();
        for pair in generations.windows(2).rev() {
            _ = fs::rename(&pair[0], &pair[1]);
        }
    }

    fn page(&mut self, request: Value) -> CallPage {
        self.index.update(&self.path()).unwrap();
        page(&self.index, &serde_json::from_value(request).unwrap()).unwrap()
    }

    fn tools(&mut self) -> Vec<String> {
        self.page(json!({})).calls.into_iter().map(|call| call.record.tool).collect()
    }

    /// An hour after midnight.
    fn sums(&mut self, request: Value) -> CallSums {
        self.index.update(&self.path()).unwrap();
        sums(&self.index, &serde_json::from_value(request).unwrap(), at(3600))
    }
}

fn at(second: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(MIDNIGHT + second)
}

fn line(second: u64, fields: Value) -> String {
    let time = humantime::format_rfc3339_millis(at(second)).to_string();
    let mut record =
        json!({"time": time, "caller": "c", "tool": format!("t{second}"), "duration_ms": 1, "outcome": "ok"});
    record.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    format!("{record}\n")
}

fn plain(second: u64) -> String {
    line(second, json!({}))
}

#[test]
fn each_call_is_listed_once_whatever_happens_to_the_files() {
    let mut log = Log::new();
    assert_eq!(log.tools(), [""; 0]);

    let second = plain(2);
    let (start, end) = second.split_at(20);
    log.append(&(plain(1) + start));
    assert_eq!(log.tools(), ["t1"]);
    log.append(&format!("{end}{start}\n\n{}\n", "x".repeat(5 << 20)));
    log.append(&plain(3));
    log.rotate();
    log.append(&plain(4));
    fs::hard_link(log.path(), log.path().with_added_extension("3")).unwrap();
    assert_eq!(log.tools(), ["t4", "t3", "t2", "t1"]);

    fs::write(log.path(), plain(5) + &plain(6)).unwrap();
    assert_eq!(log.tools(), ["t6", "t5", "t3", "t2", "t1"]);
    fs::remove_file(log.path().with_added_extension("1")).unwrap();
    assert_eq!(log.tools(), ["t6", "t5"]);
}

#[test]
fn a_line_that_was_read_is_not_parsed_again() {
    let mut log = Log::new();
    log.append(&(line(1, json!({"server": "old"})) + &plain(2)));
    assert_eq!(log.sums(json!({})).servers, ["old"]);

    fs::write(log.path(), line(1, json!({"server": "new"})) + &plain(2) + &plain(3)).unwrap();
    log.rotate();
    let sums = log.sums(json!({}));
    assert_eq!((sums.servers, sums.total.sum.calls), (vec!["old".into()], 3));
}

#[test]
fn only_the_end_of_a_file_that_is_never_rotated_is_kept() {
    let mut log = Log::new();
    log.append(&plain(1));
    assert_eq!(log.tools(), ["t1"]);

    files::private_append().open(log.path()).unwrap().set_len(65 << 20).unwrap();
    log.append(&format!("\n{}", plain(2)));
    assert_eq!(log.tools(), ["t2"]);
}

#[test]
fn a_search_finds_parts_of_a_name_in_any_case() {
    let mut log = Log::new();
    log.append(&(line(1, json!({"tool": "jira__getIssue"})) + &line(2, json!({"tool": "file:///a[1]"}))));
    for (search, total) in [("GETis", 1), (" issue jira ", 1), ("a[", 1), ("", 2), ("jira file", 0)] {
        assert_eq!(log.page(json!({"filter": {"search": search}})).total, total, "{search}");
    }
}

#[test]
fn an_id_holds_until_its_file_is_deleted() {
    let mut log = Log::new();
    let deep = "[".repeat(500) + "1e999" + &"]".repeat(500);
    log.append(&line(1, json!({"arguments": {"a": 1}, "result": "DEEP"})).replace("\"DEEP\"", &deep));
    let listed = log.page(json!({})).calls.remove(0);
    assert_eq!(listed.record.arguments, None);

    for second in 2..=4 {
        assert_eq!(log.sums(json!({})).kept_since_ms, None);
        log.rotate();
        log.append(&plain(second));
        assert!(find(&log.path(), &listed.id).unwrap().1.contains(&deep));
    }

    log.rotate();
    log.append(&plain(5));
    assert!(find(&log.path(), &listed.id).unwrap_err().to_string().contains("no longer in the log"));
    assert!(find(&log.path(), &format!("1-{}", u64::MAX)).unwrap_err().to_string().contains("no longer in the log"));
    assert!(find(&log.path(), "x").unwrap_err().to_string().contains("not the id of a call"));
    assert!(log.page(json!({"from": listed.id})).calls.is_empty());
    assert_eq!(log.sums(json!({})).kept_since_ms, Some((MIDNIGHT as i64 + 2) * 1000));
    assert_eq!(log.sums(json!({"filter": {"since": "2026-12-25T00:00:02Z"}})).kept_since_ms, None);
}

#[test]
fn pages_stay_as_they_are_while_calls_arrive() {
    let mut log = Log::new();
    for second in 0..240 {
        log.append(&line(second, json!({"server": if second % 2 == 0 { "even" } else { "odd" }})));
        if second == 100 {
            log.rotate();
        }
    }
    let filter = json!({"server": "even"});
    let first = log.page(json!({"filter": filter}));
    assert_eq!((first.calls.len(), first.total, first.newer), (PAGE_SIZE, 120, 0));

    log.append(&line(240, json!({"server": "even"})));
    let second = log.page(json!({"filter": filter, "from": first.older_page}));
    assert_eq!((second.calls[0].record.tool.as_str(), second.newer), ("t138", 51));
    assert_eq!(second.newer_page.as_ref(), Some(&first.calls[0].id));
    let third = log.page(json!({"filter": filter, "from": second.older_page}));
    assert_eq!((third.calls.len(), third.older_page), (20, None));
}

#[test]
fn latency_is_of_the_calls_that_ran() {
    let mut log = Log::new();
    for duration in 1..=17 {
        log.append(&line(duration, json!({"duration_ms": duration})));
    }
    for (outcome, duration) in [("error", 18), ("cancelled", 19), ("timed_out", 20), ("denied", 0), ("unavailable", 0)]
    {
        log.append(&line(1800, json!({"outcome": outcome, "duration_ms": duration})));
    }

    let sums = log.sums(json!({"filter": {"since": "2026-12-25"}}));
    let expected =
        CallSum { calls: 22, ok: 17, failed: 3, denied: 1, cancelled: 1, p50_ms: Some(10.0), p95_ms: Some(19.0) };
    assert_eq!(sums.total.sum, expected);
    assert_eq!((sums.start_ms, sums.period_ms), (MIDNIGHT as i64 * 1000, 60_000));
    let periods = &sums.total.periods;
    assert_eq!((periods[0].p50_ms, periods[1].p50_ms, periods[30].failed), (Some(9.0), None, 3));
}

#[test]
fn the_first_groups_have_periods_and_the_others_are_one() {
    let mut log = Log::new();
    for server in 1..=7 {
        let outcome = if server == 1 { "error" } else { "ok" };
        for chat in 0..server {
            let caller = format!("zed chat id{chat}");
            let chat = format!("id{chat}");
            log.append(&line(
                0,
                json!({"server": format!("s{server}"), "outcome": outcome, "caller": caller, "chat": chat}),
            ));
        }
    }

    let names = |sums: &CallSums| sums.groups.iter().flat_map(|group| group.name.clone()).collect::<Vec<_>>();
    let sums = log.sums(json!({"by": "server"}));
    assert_eq!(names(&sums), ["s7", "s6", "s5", "s4", "s3", "s2", "s1"]);
    assert_eq!((sums.groups[4].periods[0].calls, sums.groups[5].periods.len()), (3, 0));
    assert_eq!(sums.others.unwrap().periods[0].calls, 3);
    assert_eq!(names(&log.sums(json!({"by": "server", "order": "failed"})))[0], "s1");
    assert_eq!(names(&log.sums(json!({"by": "client"}))), ["zed chat"]);
}
