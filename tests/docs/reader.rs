//! A new user, who saves a page's files and runs its commands in one shell, with nothing but loopback to reach.

use std::fs;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};

use regex::Regex;

use super::page::{Block, root};
use crate::support::collector::Collector;
use crate::support::model::Model;
use crate::support::remote::{Remote, Script, redirect_of};
use crate::support::web::{self, Web, respond};
use crate::support::*;

/// These would download something, or change the machine.
const REFUSED_PROGRAMS: &str =
    "npx npm uvx uv pip cargo brew sudo ssh gh docker podman gcloud kubectl systemctl launchctl";

/// Each block gets a new bash, so this carries the folder and the variables from one to the next.
const PRELUDE: &str = r#"
exec 2>&1
source ~/.shell-state
trap '{ export -p; printf "cd %q\n" "$PWD"; } > ~/.shell-state' EXIT
set -ae -o pipefail
"#;

pub(super) struct Reader {
    world: World,
    /// Every request for another host arrives here, and fails the test.
    proxy: Web,
    remote: Remote,
    collector: Collector,
    _model: Model,
}

impl Reader {
    pub(super) fn new() -> Self {
        let proxy = Web::start(|_| respond(502, &[], ""));
        let mut world = World::new();
        for name in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
            world = world.setting(name, &proxy.url(""));
        }
        for program in REFUSED_PROGRAMS.split(' ') {
            symlink("refuse", world.path("bin").join(program)).unwrap();
        }
        world.script("refuse", r#"echo "${0##*/} $*" >> @/refused; exit 1"#);
        world.script("browser", r#"echo "$1" > @/opening && mv @/opening @/opened"#);
        world.env.insert("BROWSER".into(), "browser".into());
        symlink(executable(), world.path("bin/clotho")).unwrap();

        // The pages name `~/.clotho`, and the tests' helpers name `home`.
        world.env.remove("CLOTHO_HOME");
        fs::DirBuilder::new().mode(0o700).create(world.path("user/.clotho")).unwrap();
        symlink("user/.clotho", world.path("home")).unwrap();
        world.write("user/.shell-state", "");
        copy_examples(&world);

        let model = Model::start(&world, "openai", []);
        fs::set_permissions(world.path("home/profiles.json"), fs::Permissions::from_mode(0o600)).unwrap();
        let remote = Remote::guarded(Script { lifetime: Some(3600), ..Script::default() });
        Self { world, proxy, remote, collector: Collector::start(), _model: model }
    }

    pub(super) fn follow(&self, block: &Block) {
        let place = &block.place;
        if let Some(path) = &block.file {
            self.save(path, &block.text);
        } else if block.language == "sh" {
            let (is_done, output) = self.run(&block.text);
            assert!(is_done, "{place}: the block failed after this output:\n{output}");
        } else {
            for (command, shown) in block.exchanges() {
                let (is_done, output) = self.run(&command);
                assert!(fits(&shown, &output), "{place}: `{command}` printed:\n{output}\nThe page has:\n{shown}");
                let shows_the_cause = shown.contains(char::is_alphabetic);
                assert!(is_done || shows_the_cause, "{place}: `{command}` failed:\n{output}");
            }
        }

        let hosts: Vec<_> = self.proxy.requests(|_| true).iter().map(|sent| sent.header("host").to_owned()).collect();
        assert!(hosts.is_empty(), "{place}: an example reached for {hosts:?}; mark it `no-run`");
        let programs = self.world.read("refused");
        assert!(programs.is_empty(), "{place}: an example ran this; mark it `no-run`:\n{programs}");
    }

    /// Addresses that a page may use, each with the address of what plays its part.
    fn stand_ins(&self) -> [(&'static str, String); 2] {
        [("https://mcp.example.com/mcp", self.remote.url()), ("http://localhost:4318", self.collector.0.url(""))]
    }

    fn with_stand_ins(&self, text: &str) -> String {
        self.stand_ins().iter().fold(text.into(), |text, (written, real)| text.replace(written, real))
    }

    fn save(&self, path: &str, text: &str) {
        let path = match path.strip_prefix("~/") {
            Some(rest) => self.world.path("user").join(rest),
            None => self.world.path("work").join(path),
        };
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, self.with_stand_ins(text)).unwrap();

        // A reader is slower than the daemon's next look at its files.
        if self.world.path("home/gateway.sock").exists() {
            self.world.ok("reload");
        }
    }

    /// Whether the script succeeded, and all that it printed, with the paths and addresses that the page has.
    fn run(&self, script: &str) -> (bool, String) {
        let script = format!("{PRELUDE}{}", self.with_stand_ins(script));
        let mut shell = Running::of(self.world.program("bash").args(["-c", &script]));
        drop(shell.child.stdin.take());
        eventually(
            || {
                self.play_the_browser();
                (shell.child.try_wait().unwrap(), &script)
            },
            |(status, _)| status.is_some(),
        );

        let outcome = shell.finish();
        let output = outcome.stdout.replace(self.world.path("user").to_str().unwrap(), "~");
        let output = self.stand_ins().iter().fold(output, |text, (written, real)| text.replace(real, written));
        (outcome.code == Some(0), output)
    }

    /// Consents to a login at the scripted issuer, and leaves any other page alone.
    fn play_the_browser(&self) {
        let address = self.world.read("opened");
        if address.starts_with(&self.remote.web.url("/authorize")) {
            fs::remove_file(self.world.path("opened")).unwrap();
            web::get(&redirect_of(address.trim()));
        }
    }
}

pub(super) fn copy_examples(world: &World) {
    Running::of(world.program("cp").arg("-R").arg(root().join("examples")).arg(".")).finish().ok();
}

/// `…` stands for any text, and on a line of its own also for no line at all.
fn fits(shown: &str, output: &str) -> bool {
    let trimmed = |text: &str| text.trim_end().lines().map(|line| format!("{}\n", line.trim_end())).collect::<String>();
    let as_pattern = |line: &str| if line == "…\n" { ".*".into() } else { regex::escape(line).replace('…', ".*") };
    let pattern: String = trimmed(shown).split_inclusive('\n').map(as_pattern).collect();
    Regex::new(&format!("(?s)^{pattern}$")).unwrap().is_match(&trimmed(output))
}
