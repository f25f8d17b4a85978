//! A daemon whose heap can be read, with the servers, jobs and stand-ins that the soak uses.

use std::process::Child;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::heap::Heap;
use crate::support::jobs::RARELY;
use crate::support::model::Model;
use crate::support::remote::{Remote, Script, log_in};
use crate::support::rpc::Rpc;
use crate::support::sandbox::{Mode, prober};
use crate::support::web::{Web, respond};
use crate::support::*;

pub(super) static HAS_NAMESPACES: LazyLock<bool> = LazyLock::new(|| Mode::available().contains(&Mode::Namespace));

pub(super) struct Soak {
    pub(super) world: World,
    pub(super) heap: Option<Heap>,
    pub(super) remote: Remote,
    /// It answers with the path that it was asked for. The sandboxed server may reach it.
    pub(super) site: Web,
    servers: Vec<&'static str>,
    daemon: Child,
    marks: AtomicUsize,
    _model: Model,
}

impl Soak {
    /// `servers` are names that [`Self::entry`] knows.
    pub(super) fn start(servers: &[&'static str]) -> Self {
        let world = World::of_plain_user();
        write_workflow_and_jobs(&world);
        let model = Model::start(&world, "openai", []);
        let remote = Remote::guarded(Script { lifetime: Some(3), ..Script::default() });
        let site = Web::start(|request| respond(200, &[], request.path.clone()));

        let mut command = world.command("daemon --detached");
        let heap = Heap::watch(&world, &mut command);
        let daemon = command.spawn().unwrap();
        eventually(|| world.run("status").code, |code| *code == Some(0));

        let soak = Self { world, heap, remote, site, servers: servers.into(), daemon, marks: 0.into(), _model: model };
        soak.configure("");
        soak.world.ok("reload");
        if servers.contains(&"remote") {
            log_in(&soak.world, "remote").ok();
        }
        soak.world.ok("mcp --check");
        soak
    }

    /// Another `edition` changes the entry of the server `edited`.
    pub(super) fn configure(&self, edition: &str) {
        let servers: Value = self.servers.iter().map(|name| (*name, self.entry(name, edition))).collect();
        self.world.configure(json!({
            "http": {"listen": 0},
            "permissions": {"mode": "autonomous"},
            "mcpServers": servers,
        }));
    }

    fn entry(&self, name: &str, edition: &str) -> Value {
        let plain = fixture(json!({}));
        match name {
            "steady" | "killed" => plain,
            "stateless" => fixture(json!({"HABITS": "stateless"})),
            "flooding" => fixture(json!({"HABITS": "floods"})),
            "tasks" => fixture(json!({"HABITS": "tasks"})),
            "remote" => json!({"url": self.remote.url()}),
            "hung" => merged(plain, json!({"call_timeout": 0.3})),
            "edited" => merged(plain, json!({"args": [edition]})),
            "confined" | "restarted" if *HAS_NAMESPACES => {
                prober(name, json!({"network": [self.site.url("").replace("http://", "")]}))
            }
            "confined" | "restarted" => prober(name, json!(true)),
            _ => panic!("no server is called {name}"),
        }
    }

    /// A text that no other call has. All are as long, so that results which are kept take the same room.
    pub(super) fn new_mark(&self) -> String {
        format!("mark-{:08}-", self.marks.fetch_add(1, Ordering::Relaxed))
    }

    /// A client of the socket, as the REPL and commands are.
    pub(super) fn connect(&self) -> Rpc {
        let mut client = Rpc::start(self.world.command("acp"));
        client.request("initialize", json!({"protocolVersion": 1}));
        client
    }

    pub(super) fn descriptors(&self) -> usize {
        std::fs::read_dir(format!("/proc/{}/fd", self.daemon.id())).unwrap().count()
    }
}

impl Drop for Soak {
    fn drop(&mut self) {
        _ = self.world.command("stop").output();
        _ = self.daemon.kill();
        _ = self.daemon.wait();
    }
}

fn write_workflow_and_jobs(world: &World) {
    let step = |mark| format!("tool: steady__echo, arguments: {{mark: '{mark}'}}");
    world.write(
        "work/echo.yaml",
        format!("name: echo\ninputs: {{mark: {{}}}}\nsteps: [{{id: only, {}}}]", step("{{ inputs.mark }}")),
    );
    let more = "allow: [steady]\ndelivery: [{type: file, path: delivered}]";
    world.write_job("steps", RARELY, &step("mark-{{ run.id }}-"), more);
    world.write("home/jobs/prompt.yaml", format!("{RARELY}\nprompt: Run {{{{ run.id }}}}.\nfolder: @/work"));
}
