//! The built-in tools. Each is its arguments' type, whose doc comments are what a model reads.

mod bash;
mod edit;
mod get;
mod head_and_tail;
mod read;
mod restore;
mod sandbox;
mod search;

use std::marker::PhantomData;
use std::path::PathBuf;

use anyhow::{Context, Result};
use async_trait::async_trait;
use clotho_gateway_base::caller::FileChange;
use clotho_shared::json::Json;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use self::head_and_tail::HeadAndTail;
pub use self::restore::Restore;
pub(crate) use self::sandbox::Sandbox;
pub use self::sandbox::run_confined;
use crate::local::{LocalTool, Output, Workspace};

pub(crate) fn all() -> Vec<Box<dyn LocalTool>> {
    with_names().into_iter().map(|(_, tool)| tool).collect()
}

pub(crate) fn named(name: &str) -> Option<Box<dyn LocalTool>> {
    with_names().into_iter().find(|(known, _)| *known == name).map(|(_, tool)| tool)
}

fn with_names() -> [(&'static str, Box<dyn LocalTool>); 7] {
    fn entry<T: Builtin>() -> (&'static str, Box<dyn LocalTool>) {
        (T::NAME, Box::new(Typed::<T>(PhantomData)))
    }
    [
        entry::<bash::Bash>(),
        entry::<edit::Edit>(),
        entry::<get::Get>(),
        entry::<search::Glob>(),
        entry::<search::Grep>(),
        entry::<read::Read>(),
        entry::<edit::Write>(),
    ]
}

trait Builtin: DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &'static str;

    fn run(self, workspace: Workspace) -> impl Future<Output = Result<Output>> + Send;

    fn only_reads(&self) -> Option<&str> {
        None
    }

    fn change(&self, _workspace: &Workspace) -> Option<FileChange> {
        None
    }
}

struct Typed<T>(PhantomData<fn() -> T>);

#[async_trait]
impl<T: Builtin> LocalTool for Typed<T> {
    fn definition(&self) -> Value {
        let mut schema = SchemaSettings::default()
            .with(|settings| settings.meta_schema = None)
            .into_generator()
            .into_root_schema_for::<T>();
        schema.remove("title");
        let description = schema.remove("description").and_then(|text| Some(text.as_str()?.replace('\n', " ")));
        json!({"name": T::NAME, "description": description, "inputSchema": schema})
    }

    async fn call(&self, arguments: &Json, workspace: &Workspace) -> Result<Output> {
        let call = parse::<T>(arguments).with_context(|| format!("wrong arguments for {}", T::NAME))?;
        call.run(workspace.clone()).await
    }

    fn only_reads(&self, arguments: &Json, workspace: &Workspace) -> Option<PathBuf> {
        Some(workspace.path(parse::<T>(arguments).ok()?.only_reads()?))
    }

    fn preview(&self, arguments: &Json, workspace: &Workspace) -> Option<FileChange> {
        parse::<T>(arguments).ok()?.change(workspace)
    }
}

/// Through a `Value`, so that the last of two keys wins, as it does where the arguments are checked.
fn parse<T: Builtin>(arguments: &Json) -> serde_json::Result<T> {
    // serde would also fill the fields from a list, which no check of a named argument would see.
    serde_json::from_value(Value::Object(serde_json::from_value(arguments.to_value()?)?))
}

async fn blocking(work: impl FnOnce() -> Result<Output> + Send + 'static) -> Result<Output> {
    tokio::task::spawn_blocking(work).await?
}
