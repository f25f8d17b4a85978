//! What real runtimes print when a server of theirs fails to start.

use super::world;
use crate::support::*;

const TASK_GROUP: &str = "import asyncio
async def connect(): raise OSError('no database')
async def main():
    async with asyncio.TaskGroup() as group: group.create_task(connect())
asyncio.run(main())";

#[test]
#[ignore = "interop"]
fn a_crash_of_python_or_node_is_reported_by_its_error() {
    for (command, flag, program, expected) in [
        ("python3", "-c", "import os; os.environ['DATABASE_URL']", "KeyError: 'DATABASE_URL'"),
        ("python3", "-c", TASK_GROUP, "OSError: no database"),
        ("node", "-e", "require('not-installed')", "Error: Cannot find module 'not-installed'"),
        ("node", "-e", "Promise.reject(new Error('outer', {cause: new TypeError('inner')}))", "Error: outer"),
        ("node", "-e", "throw 'no key'", "no key"),
    ] {
        let world = world(json!({"mcpServers": {"s": {"command": command, "args": [flag, program]}}}));
        world.run("call s.tool").ends(1, &[&format!("exited with status 1: {expected} (see `clotho logs s`)\n")]);
    }
}
