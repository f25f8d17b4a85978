//! The kinds of work. Each function connects a client, and returns one unit of work that checks its own answers.

use super::callers;
use super::page::OpenPage;
use super::setup::{HAS_NAMESPACES, Soak};
use crate::endpoint_http::Http;
use crate::support::mcp::{Era, McpClient, initialize_params};
use crate::support::rpc::Rpc;
use crate::support::*;
use crate::tasks::{await_status, begin_task, legacy_client, with_extension};
use crate::tasks_detached::{await_result, handle_in};

pub(super) type Work<'a> = Box<dyn FnMut() + 'a>;

/// The tasks or detached calls in one unit of work. They share a wait.
pub(super) const TASKS_AT_ONCE: usize = 16;

/// One call by each kind of client.
pub(super) fn calls(soak: &Soak) -> Work<'_> {
    let mut callers = callers::of_every_kind(soak);
    Box::new(move || {
        for (call, tool) in callers.iter_mut().zip(["steady__echo", "stateless__echo"].iter().cycle()) {
            let mark = soak.new_mark();
            has(call(tool, json!({"mark": mark})), &[&mark]);
        }
    })
}

pub(super) fn failed_and_cancelled_calls(soak: &Soak) -> Work<'_> {
    let mut client = McpClient::start(&soak.world, "", Era::Initialize);
    Box::new(move || {
        let id = client.begin_call("steady__sleep", json!({"ms": 50}), json!({}));
        let mark = soak.new_mark();
        has(client.request("tools/call", json!({"name": mark})), &["there is no tool", &mark]);
        let result = json!({"isError": true, "content": [{"type": "text", "text": mark}]});
        assert_eq!(client.call("steady__raw", json!({"result": result.to_string()})), mark);
        client.rpc.notify("notifications/cancelled", json!({"requestId": id}));
        client.rpc.unread.clear();
    })
}

pub(super) fn refreshed_logins(soak: &Soak) -> Work<'_> {
    let mut client = McpClient::start(&soak.world, "", Era::Initialize);
    Box::new(move || {
        soak.remote.script().access_tokens.clear();
        assert_eq!(client.call("remote__whoami", json!({})), "you");
    })
}

/// A client of 2025-11-25 asks for tasks.
pub(super) fn tasks(soak: &Soak) -> Work<'_> {
    let mut client = legacy_client(&soak.world, "");
    Box::new(move || {
        let marks = [(); TASKS_AT_ONCE].map(|()| soak.new_mark());
        let tasks = marks.each_ref().map(|mark| begin_task(&mut client, "steady__echo", json!({"mark": mark})));
        for (task, mark) in tasks.into_iter().zip(&marks) {
            has(client.request("tasks/result", task), &[mark]);
        }
        client.unread.clear();
    })
}

/// A server's tasks, for a client with the extension.
pub(super) fn tasks_of_a_server(soak: &Soak) -> Work<'_> {
    let mut client = Rpc::start(soak.world.command("mcp serve"));
    Box::new(move || {
        let gate = soak.new_mark();
        let tasks = [(); TASKS_AT_ONCE].map(|()| {
            let arguments = json!({"mark": soak.new_mark(), "after_file": soak.world.path(&gate)});
            let call = with_extension(json!({"name": "tasks__report", "arguments": arguments}));
            with_extension(json!({"taskId": client.request("tools/call", call)["taskId"]}))
        });
        soak.world.write(&gate, "");
        for task in &tasks {
            assert_eq!(await_status(&mut client, task, "completed")["result"]["content"][0]["text"], "reported");
        }
        client.unread.clear();
    })
}

pub(super) fn detached_calls(soak: &Soak) -> Work<'_> {
    let mut client = McpClient::start(&soak.world, "--detach-after 0.01", Era::Initialize);
    Box::new(move || {
        let gate = soak.new_mark();
        let marks = [(); TASKS_AT_ONCE].map(|()| soak.new_mark());
        let ids = marks.each_ref().map(|mark| {
            client.begin_call("steady__echo", json!({"mark": mark, "after_file": soak.world.path(&gate)}), json!({}))
        });
        let handles = ids.map(|id| handle_in(client.rpc.reply_to(id)));
        soak.world.write(&gate, "");
        for (handle, mark) in handles.iter().zip(&marks) {
            has(await_result(&mut client, handle), &[mark]);
        }
        client.rpc.unread.clear();
    })
}

pub(super) fn scripts(soak: &Soak) -> Work<'_> {
    let mut client = McpClient::start(&soak.world, "--expose code", Era::Initialize);
    Box::new(move || {
        let mark = soak.new_mark();
        let code = format!("return (await tools.steady.echo({{mark: '{mark}'}})).mark.toUpperCase()");
        has(client.call("run_code", json!({"code": code})), &[&mark.to_uppercase()]);
        client.rpc.unread.clear();
    })
}

/// A workflow with a delivery, and a prompt.
pub(super) fn jobs(soak: &Soak) -> Work<'_> {
    let mut client = soak.connect();
    Box::new(move || {
        let mut run = |name| {
            let ending = client.request("_clotho/jobs/run", json!({"name": name, "shows_steps": true}));
            assert_eq!(ending["status"], "completed", "{ending}");
            ending
        };
        let mark = format!("mark-{}-", run("steps")["run"].as_str().unwrap());
        has(soak.world.read("work/delivered"), &[&mark]);
        assert_eq!(run("prompt")["output"], "Done.");
        client.unread.clear();
    })
}

pub(super) fn detached_runs(soak: &Soak) -> Work<'_> {
    let mut client = soak.connect();
    Box::new(move || {
        let mark = soak.new_mark();
        let run = json!({"path": soak.world.path("work/echo.yaml"), "inputs": {"mark": mark}});
        let id = client.request("_clotho/flow/detach", run)["id"].take();
        let ending = client.request("_clotho/runs/follow", json!({"id": id, "omit_outputs": false}));
        assert_eq!([&ending["status"], &ending["result"]["mark"]], ["completed", &mark], "{ending}");
        client.unread.clear();
    })
}

/// The server is denied clotho's home, and reaches its one host through the daemon's proxy.
pub(super) fn sandboxed_calls(soak: &Soak) -> Work<'_> {
    let mut client = McpClient::start(&soak.world, "", Era::Initialize);
    Box::new(move || {
        let mark = soak.new_mark();
        has(client.call("confined__echo", json!({"mark": mark})), &[&mark]);
        if *HAS_NAMESPACES {
            let mut attempt =
                |action, target| client.call("confined__try", json!({"action": action, "target": target}));
            has(attempt("read", soak.world.expand("@/home/config.json")), &["failed"]);
            let request = format!("GET {}/{mark} HTTP/1.1\r\nConnection: close\r\n\r\n", soak.site.url(""));
            has(attempt("proxy", request), &["200 OK", &mark]);
        }
        client.rpc.unread.clear();
    })
}

pub(super) fn sandboxed_restarts(soak: &Soak) -> Work<'_> {
    let mut client = soak.connect();
    let mut last_start = Value::Null;
    Box::new(move || {
        client.request("_clotho/servers/restart", json!({"name": "restarted"}));
        let status = || {
            let listing = client.request("_clotho/servers", json!({"wait_seconds": 30, "wait_for": "restarted"}));
            listing["servers"].as_array().unwrap().iter().find(|server| server["name"] == "restarted").unwrap().clone()
        };
        last_start = eventually(status, |now| now["state"] == "ready" && now["pid"] != last_start)["pid"].take();
        client.unread.clear();
    })
}

pub(super) fn config_edits(soak: &Soak) -> Work<'_> {
    let mut client = soak.connect();
    Box::new(move || {
        let edition = soak.new_mark();
        soak.configure(&edition);
        client.request("_clotho/reload", json!({}));
        let call = json!({"tool": "edited__info", "arguments": {"json": "{}"}});
        eventually(|| client.request("_clotho/call", call.clone()).to_string(), |info| info.contains(&edition));
        client.unread.clear();
    })
}

/// One on the socket and one over HTTP.
pub(super) fn short_sessions(soak: &Soak) -> Work<'_> {
    let http = Http::of(&soak.world);
    Box::new(move || {
        let mark = soak.new_mark();
        let mut client = Rpc::start(soak.world.command("mcp serve"));
        client.request("initialize", initialize_params());
        has(client.request("tools/call", json!({"name": "steady__echo", "arguments": {"mark": mark}})), &[&mark]);

        let session = http.open_session();
        has(http.post("tools/list", json!({}), &[("mcp-session-id", &session)]).2, &["steady__echo"]);
        let ending = web::client().delete(&http.url).bearer_auth(&http.token).header("mcp-session-id", session);
        assert_eq!(web::send(ending).0, 200);
    })
}

pub(super) fn dashboard_polls(soak: &Soak) -> Work<'_> {
    let mut page = OpenPage::new(soak);
    Box::new(move || page.poll())
}

/// Every view, of calls and runs that do not change. The page's indexes rightly grow with those.
pub(super) fn dashboard_views(soak: &Soak) -> Work<'_> {
    jobs(soak)();
    let mut page = OpenPage::new(soak);
    Box::new(move || {
        page.refresh();
        page.poll();
    })
}
