//! One tool, as data. It does not hold its server, so sessions with different processes can share it.

pub(crate) mod app_meta;
pub(crate) mod main_argument;

use std::sync::{Arc, OnceLock};

use clotho_gateway_upstream::{TaskSupport, ToolDefinition};
use clotho_shared::ToolIdentity;
use clotho_shared::json::{Json, Object};
use clotho_shared::wire::ToolInfo;

use self::app_meta::AppMeta;
use self::main_argument::MainArgument;
use crate::shape::{FixedArguments, Shape};

/// Tools that only lead to other tools, or to a call that was permitted earlier. Rules can name them, though they
/// are in no catalog.
pub mod meta_tools {
    pub const PIPELINE: &str = "toolflow";
    pub const PIPELINE_REGISTRY: &str = "toolflow_registry";
    pub const RUN_CODE: &str = "run_code";
    pub const SEARCH: &str = "search_tools";
    pub const CALL: &str = "call_tool";
    pub const CALL_READ_ONLY: &str = "call_read_tool";
    pub const AGENT: &str = "agent";
    pub const BASH_OUTPUT: &str = "bash_output";
    pub const BASH_STOP: &str = "bash_stop";

    pub const ALL: [&str; 9] =
        [PIPELINE, PIPELINE_REGISTRY, RUN_CODE, SEARCH, CALL, CALL_READ_ONLY, AGENT, BASH_OUTPUT, BASH_STOP];

    /// It runs no tool, so it does not pass the door as those do.
    pub const WAIT: &str = "wait_for_result";
}

/// The built-ins that change nothing.
const READ_ONLY_BUILTINS: [&str; 4] = ["get", "glob", "grep", "read"];

/// Which tool is meant. A name can be ambiguous or pass to another tool, and this cannot.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ToolId {
    /// The server's key in the config, or `None` for a built-in.
    pub server: Option<String>,
    /// The server's own name for the tool.
    pub name: String,
}

impl ToolId {
    pub fn of(identity: &ToolIdentity) -> Self {
        Self { server: identity.server.clone(), name: identity.own.clone() }
    }

    pub(crate) fn matches(&self, identity: &ToolIdentity) -> bool {
        self.server == identity.server && self.name == identity.own
    }

    /// `server.name`, for messages.
    pub fn dotted(&self) -> String {
        match &self.server {
            Some(server) => format!("{server}.{}", self.name),
            None => self.name.clone(),
        }
    }
}

pub struct Tool {
    pub identity: ToolIdentity,
    pub definition: Arc<ToolDefinition>,
    pub is_from_plugin: bool,
    pub(crate) app: AppMeta,
    /// Whether its server says that it only reads.
    pub(crate) is_read_only: bool,
    pub(crate) fixed: Option<Box<FixedArguments>>,
    main_argument: OnceLock<Box<MainArgument>>,
}

impl Tool {
    pub(crate) fn new(identity: ToolIdentity, definition: Arc<ToolDefinition>, is_from_plugin: bool) -> Self {
        Self {
            identity,
            app: AppMeta::of(&definition.json),
            is_read_only: has_hint(&definition.json, "readOnlyHint"),
            definition,
            is_from_plugin,
            fixed: None,
            main_argument: OnceLock::new(),
        }
    }

    pub(crate) fn shaped(self, shape: &Arc<Shape>) -> Self {
        let fixed = FixedArguments::new(shape, &self.definition).map(Box::new);
        Self { definition: Arc::new(shape.definition(&self.definition)), fixed, ..self }
    }

    pub(crate) fn builtin(definition: Arc<ToolDefinition>) -> Self {
        let identity = ToolIdentity::new(definition.name.clone(), None, &definition.name);
        let is_read_only = READ_ONLY_BUILTINS.contains(&definition.name.as_str());
        Self { is_read_only, ..Self::new(identity, definition, false) }
    }

    pub fn id(&self) -> ToolId {
        ToolId::of(&self.identity)
    }

    pub fn is_builtin(&self) -> bool {
        self.identity.server.is_none()
    }

    /// Whether the config sets this argument, whatever a caller sends for it.
    pub fn fixes(&self, argument: &str) -> bool {
        self.fixed.as_ref().is_some_and(|fixed| fixed.replaces(argument))
    }

    pub fn fixed_arguments(&self) -> Vec<String> {
        self.fixed.iter().flat_map(|fixed| fixed.names()).cloned().collect()
    }

    /// Whether its server says that it only reads.
    pub fn is_read_only(&self) -> bool {
        self.is_read_only
    }

    /// Whether its server says that it may destroy data.
    pub fn is_destructive(&self) -> bool {
        has_hint(&self.definition.json, "destructiveHint")
    }

    pub(crate) fn main_argument(&self) -> &MainArgument {
        self.main_argument.get_or_init(|| {
            Box::new(MainArgument::of(&self.definition.input_schema, self.fixed_arguments(), !self.is_builtin()))
        })
    }

    pub fn exposed_definition(&self, is_stateless: bool) -> Object {
        let own = self.definition.json.object().unwrap_or_default();
        let mut definition = own.with("name", Json::of(&self.identity.exposed));

        // The gateway makes the task that the server requires, and a client that is told of the need may not try.
        if self.definition.task_support == TaskSupport::Required {
            let execution = definition.get("execution").and_then(Json::object).unwrap_or_default();
            definition.set("execution", execution.with("taskSupport", Json::of("optional")).to_json());
        }

        // Clients of the legacy protocol refuse a whole list over one output that is not an object.
        if !is_stateless && let Some(schema) = definition.get("outputSchema") {
            let output_type = schema.object().and_then(|schema| schema.text("type"));
            if output_type.as_deref() != Some("object") {
                definition.take("outputSchema");
            }
        }
        definition
    }

    pub fn info(&self) -> ToolInfo {
        ToolInfo {
            name: self.identity.exposed.clone(),
            server: self.identity.server.clone(),
            tool: self.identity.own.clone(),
            description: self.definition.description.clone(),
            input_schema: self.definition.input_schema.to_value_lossy(),
            read_only: self.is_read_only,
        }
    }
}

fn has_hint(definition: &Json, name: &str) -> bool {
    let hint = definition.get("annotations").and_then(|annotations| annotations.get(name));
    hint == Some(Json::literal("true"))
}
