//! An open dashboard. As `lib/query.js` does, it polls the revisions and asks again for each view that has changed.

use super::setup::Soak;
use crate::support::dashboard::Page;
use crate::support::*;

pub(super) struct OpenPage {
    page: Page,
    token: String,
    revisions: Value,
    call_count: u64,
}

impl OpenPage {
    pub(super) fn new(soak: &Soak) -> Self {
        let page = Page::open(&soak.world);
        Self { token: page.token(), page, revisions: Value::Null, call_count: 0 }
    }

    /// Makes the next poll ask for every view, as the page does after an edit.
    pub(super) fn refresh(&mut self) {
        self.revisions = Value::Null;
    }

    pub(super) fn poll(&mut self) {
        let topics = ["servers", "config", "calls", "runs", "jobs", "chats"];
        let revisions = self.ask("revisions", json!({"topics": topics}))["revisions"].take();
        for topic in topics {
            if revisions[topic] != self.revisions[topic] {
                self.check_views(topic);
            }
        }
        self.revisions = revisions;
    }

    fn check_views(&mut self, topic: &str) {
        match topic {
            "servers" => {
                has(self.ask("servers/overview", json!({})), &["steady"]);
                assert_eq!(self.ask("servers/inspect", json!({"name": "steady"}))["entry"]["command"], "srv");
            }
            "config" => has(self.ask("tools/page", json!({"server": "steady"})), &["steady__echo"]),
            "calls" => self.check_calls(),
            "runs" => self.check_runs(),
            "jobs" => {
                let jobs = self.ask("jobs", json!({"is_thorough": false}));
                has(&jobs, &["steps.yaml", "prompt.yaml"]);
                assert!(jobs["jobs"].as_array().unwrap().iter().all(|job| job["failure"].is_null()), "{jobs}");
            }
            _ => assert!(self.ask("usage/overview", json!({"since": "7d"}))["report"]["total"].is_object()),
        }
    }

    fn check_calls(&mut self) {
        let page = self.ask("calls/page", json!({"filter": {"server": "steady"}}));
        assert!(page["calls"].as_array().unwrap().iter().all(|call| call["record"]["server"] == "steady"), "{page}");

        let sums = self.ask("calls/sums", json!({"by": "server"}));
        let count = sums["total"]["sum"]["calls"].as_u64().unwrap();
        let has_dropped_a_file = sums["kept_since_ms"].is_number();
        assert!(count >= self.call_count || has_dropped_a_file, "{count} calls after {}", self.call_count);
        self.call_count = count;
    }

    fn check_runs(&self) {
        let found = self.ask("runs/find", json!({"limit": 20}));
        let runs = found["runs"].as_array().unwrap();
        assert!(runs.iter().all(|run| run["status"] == "running" || run["status"] == "completed"), "{found}");
        if let Some(run) = runs.first() {
            assert_eq!(self.ask("runs/graph", json!({"id": run["id"]}))["run"]["id"], run["id"]);
        }
    }

    #[track_caller]
    fn ask(&self, method: &str, params: Value) -> Value {
        let (status, reply) = self.page.send_with(&self.token, method, params);
        assert_eq!(status, 200, "{method}: {reply}");
        reply
    }
}
