//! Each kind of file that users write, as editors really save it. It is read the same, or a message names the cause.

use regex::{Captures, Regex};

use crate::bundle_agent::agent_project;
use crate::support::bundle::{FILE, Zip};
use crate::support::*;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Saved {
    ByteOrderMark,
    Crlf,
    TabsAsIndents,
    TabsAfterColons,
    CapitalKeys,
    CapitalValues,
    CapitalFileName,
}

use Saved::*;

const WAYS: [Saved; 7] =
    [ByteOrderMark, Crlf, TabsAsIndents, TabsAfterColons, CapitalKeys, CapitalValues, CapitalFileName];
const NO_TABS: (Saved, &str) = (TabsAsIndents, "tabs disallowed");

struct Kind {
    path: &'static str,
    /// `«key»` marks a key, and `‹value›` a keyword, whose case a person might change.
    text: &'static str,
    /// `FILE` is the file's name.
    command: &'static str,
    /// What the command prints of the file's contents.
    shows: &'static [&'static str],
    /// The ways that give a message instead, and a part of it.
    messages: &'static [(Saved, &'static str)],
}

const KINDS: [Kind; 8] = [
    Kind {
        path: "home/jobs/nightly.yaml",
        text: "name: nightly\n«enabled»: ‹true›\ntrigger:\n  type: ‹cron›\n  expression: 0 7 29 2 *\n  timezone: ‹utc›\n\
               workflow: steps.yaml\nfolder: @/work\ntimeout: 10s\ndelivery:\n  - type: ‹file›\n    path: été.md\n",
        command: "--no-daemon jobs",
        shows: &["nightly", "02-29"],
        messages: &[NO_TABS, (CapitalKeys, "unknown field `ENABLED`")],
    },
    Kind {
        path: "home/skills/folder/SKILL.md",
        text: "---\n«name»: release\n«description»: >\n  Cuts a\n  release.\n«disable-model-invocation»: ‹false›\n---\nGo.\n",
        command: "--no-daemon skills --json",
        shows: &[r#""name": "release""#, "Cuts a release."],
        messages: &[],
    },
    Kind {
        path: "work/server.json",
        text: r#"{
  "«name»": "com.example/notes", "«version»": "1.0.0", "«status»": "‹deprecated›",
  "«packages»": [{
    "«registryType»": "‹npm›", "«identifier»": "notes", "«version»": "1.0.0", "«transport»": {"«type»": "‹stdio›"},
    "«packageArguments»": [{"«type»": "‹positional›", "«name»": "folder", "«value»": "Été"}],
    "«environmentVariables»": [{"«name»": "Pass", "«isRequired»": true, "«isSecret»": true}]
  }]
}"#,
        command: "--no-daemon mcp install FILE",
        shows: &["npx -y notes@1.0.0 Été", "deprecated", "--set Pass=VALUE (a secret"],
        messages: &[],
    },
    Kind {
        path: "work/notes.mcpb",
        text: r#"{
  "«name»": "notes", "«version»": "1.0.0", "«compatibility»": {"«platforms»": ["‹linux›", "‹darwin›"]},
  "«server»": {
    "«type»": "‹binary›", "«entry_point»": "start",
    "«mcp_config»": {"«command»": "start", "«args»": ["Quiet"], "«env»": {"Type": "${user_config.Pass}"}}
  },
  "«user_config»": {"Pass": {"«type»": "‹string›", "«sensitive»": true, "«required»": true}}
}"#,
        command: "--no-daemon mcp install FILE",
        shows: &["/start Quiet", "Type=<Pass>", "--set Pass=VALUE (a secret"],
        messages: &[],
    },
    Kind {
        path: "work/script.js",
        text: "// A comment.\nif (true) {\n  return {text: `one\ntwo`}\n}\n",
        command: "--no-daemon code FILE",
        shows: &[r"one\ntwo"],
        messages: &[],
    },
    Kind {
        path: "work/adapters/llm.yaml",
        text: "provider: ‹openai›\nmodel: m\nauth:\n  «env_var»: MODEL_KEY\nparameters:\n  seed: 1\n",
        command: "bundle validate",
        shows: &["`parameters.seed` is not used"],
        messages: &[NO_TABS, (CapitalKeys, "`auth.ENV_VAR` is not used"), (CapitalFileName, "no adapters/llm.yaml")],
    },
    Kind {
        path: "work/identity/guardrails.yaml",
        text: "blocked_patterns:\n  - name: card\n    pattern: '[0-9]{16}'\n    «severity»: ‹warn›\n",
        command: "bundle validate",
        shows: &["the pattern `card` has no effect"],
        messages: &[NO_TABS, (CapitalKeys, "`SEVERITY` is not used"), (CapitalFileName, "named guardrails.yaml")],
    },
    Kind {
        path: "work/manifest.yaml",
        text: "apiVersion: zil/v1\nkind: Agent\nmetadata: {name: books, version: 0.1.0}\nspec:\n  skills: ./skills\n  \
               tools:\n    mcp_servers: [{name: s, command: srv, env: {PIN: '1'}, «sandbox»: ‹true›, tool_filter: [a]}]\n",
        command: "bundle validate",
        shows: &["books 0.1.0 is valid"],
        messages: &[NO_TABS, (CapitalKeys, "`SANDBOX` is not used"), (CapitalFileName, "manifest.yaml; run this in")],
    },
];

impl Kind {
    fn text(&self, way: Option<Saved>) -> String {
        let marked = Regex::new("«(.*?)»|‹(.*?)›").unwrap();
        let text = marked.replace_all(self.text, |found: &Captures| {
            let is_key = found.get(1).is_some();
            let word = &found[if is_key { 1 } else { 2 }];
            if way == Some(if is_key { CapitalKeys } else { CapitalValues }) {
                word.to_uppercase()
            } else {
                word.into()
            }
        });
        match way {
            Some(ByteOrderMark) => format!("\u{feff}{text}"),
            Some(Crlf) => text.replace('\n', "\r\n"),
            Some(TabsAsIndents) => text.replace("\n  ", "\n\t"),
            Some(TabsAfterColons) => text.replace(": ", ":\t"),
            _ => text.into(),
        }
    }

    /// What the command prints, less what depends on the file's name or its digest.
    fn output(&self, world: &World, way: Option<Saved>) -> String {
        let (folder, usual_name) = self.path.rsplit_once('/').unwrap();
        let swap_case = |c: char| if c.is_uppercase() { c.to_ascii_lowercase() } else { c.to_ascii_uppercase() };
        let name = if way == Some(CapitalFileName) {
            usual_name.chars().map(swap_case).collect()
        } else {
            usual_name.to_owned()
        };
        let path = format!("{folder}/{name}");

        _ = std::fs::remove_file(world.path(self.path));
        if usual_name.ends_with(".mcpb") {
            Zip::default().with("manifest.json", FILE, &self.text(way)).with("start", FILE, "").save(world, &name);
        } else {
            world.write(&path, self.text(way));
        }
        let outcome = world.run(&self.command.replace("FILE", &name));
        std::fs::remove_file(world.path(&path)).unwrap();

        let output = format!("{:?}\n{}{}", outcome.code, outcome.stdout, outcome.stderr).replace(&name, usual_name);
        Regex::new("notes-[0-9a-f]{12}").unwrap().replace_all(&output, "notes").into()
    }
}

#[test]
fn a_file_is_read_the_same_however_it_is_saved_or_a_message_names_the_cause() {
    for kind in KINDS {
        let world = agent_project("");
        std::os::unix::fs::symlink("srv", world.path("bin/npx")).unwrap();
        world.write("work/steps.yaml", "name: w\nsteps: [{id: a, pipe: echo 1}]");
        let has_one_case = world.path("WORK").exists();
        let usual = kind.output(&world, None);
        has(&usual, kind.shows);

        for way in WAYS {
            let output = kind.output(&world, Some(way));
            match kind.messages.iter().find(|(other, _)| *other == way) {
                Some((CapitalFileName, _)) if has_one_case => {}
                Some((_, message)) => has(format!("{} {way:?}: {output}", kind.path), &[message]),
                None => assert_eq!(output, usual, "{} {way:?}", kind.path),
            }
        }
    }
}
