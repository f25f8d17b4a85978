//! An editor's slash commands. ACP sends one as a prompt, and its result goes back as the agent's message.

use agent_client_protocol_schema::v1::{AvailableCommand, AvailableCommandInput, UnstructuredCommandInput};
use anyhow::Result;
use clotho_shared::bail_usage;
use clotho_shared::text::one_line;
use clotho_shared::wire::{
    ChatModels, ChooseChatModel, ContextUse, GetUsage, ListBackground, PromptInfo, SkillInfo, SkillList, Undo,
};

use super::AcpConnection;
use super::editor_text::code_block;

const MAX_DESCRIPTION: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Command {
    Compact,
    Context,
    Kill,
    Model,
    Ps,
    Skills,
    Undo,
    Usage,
}

const COMMANDS: [(Command, &str, &str); 8] = [
    (Command::Compact, "compact", "Replace the chat so far with a summary"),
    (Command::Context, "context", "Show what is using the model's context window"),
    (Command::Kill, "kill", "Stop a background command"),
    (Command::Model, "model", "Show or change this chat's model"),
    (Command::Ps, "ps", "List this chat's background commands"),
    (Command::Skills, "skills", "List the skills"),
    (Command::Undo, "undo", "Take back the last turn's changes to files"),
    (Command::Usage, "usage", "Show the tokens that this chat has used, and their cost"),
];

impl Command {
    fn argument(self) -> Option<&'static str> {
        match self {
            Self::Kill => Some("ID"),
            Self::Model => Some("PROFILE or PROVIDER/MODEL"),
            _ => None,
        }
    }
}

/// The command that a message starts with, and the text after it.
pub(super) fn parse(message: &str) -> Option<(Command, &str)> {
    let line = message.trim().strip_prefix('/')?;
    let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    Some((named(name)?, rest.trim()))
}

fn named(name: &str) -> Option<Command> {
    COMMANDS.iter().find(|(_, known, _)| known.eq_ignore_ascii_case(name)).map(|(command, ..)| *command)
}

impl AcpConnection {
    /// Tells an editor which commands a chat has; our REPL has its own. With `wait`, it does so again if servers that
    /// were starting have brought prompts.
    pub(super) async fn offer_commands(&self, chat: &str, wait: bool) {
        if self.frontend.is_ours() {
            return;
        }
        // These fail only once the chat is closed.
        let Ok(skills) = self.operations.list_skills(Some(chat)).await else { return };
        let Ok(prompts) = self.operations.list_prompts(chat, false).await else { return };

        let count = prompts.len();
        self.frontend.show_commands(chat, available(&skills, prompts));
        if wait
            && let Ok(prompts) = self.operations.list_prompts(chat, true).await
            && prompts.len() != count
        {
            self.frontend.show_commands(chat, available(&skills, prompts));
        }
    }

    pub(super) async fn run_command(&self, chat: &str, command: Command, argument: &str) -> Result<()> {
        if command.argument().is_none() && !argument.is_empty() {
            bail_usage!("this command takes no arguments; send it alone");
        }

        let operations = &self.operations;
        let text = match command {
            Command::Compact => format!("Compacted. {}", operations.measure_context(chat, true).await?),
            Command::Context => describe_context(&operations.measure_context(chat, false).await?),
            Command::Kill => {
                let Ok(id) = argument.parse() else { bail_usage!("/kill takes an id; /ps lists them") };
                operations.list_background(ListBackground { chat: chat.into(), stop: Some(id) }).await?.to_string()
            }
            Command::Ps => {
                operations.list_background(ListBackground { chat: chat.into(), stop: None }).await?.to_string()
            }
            Command::Model => {
                let name = Some(argument.to_owned()).filter(|name| !name.is_empty());
                let models = operations.choose_chat_model(ChooseChatModel { chat: chat.into(), name }).await?;
                self.frontend.show_config_options(chat, &models);
                describe_models(&models)
            }
            Command::Skills => describe_skills(&operations.list_skills(Some(chat)).await?),
            Command::Undo => operations.undo(Undo { chat: chat.into() }).await?.to_string(),
            Command::Usage => {
                operations.usage(GetUsage { chat: Some(chat.into()), ..GetUsage::default() }).await?.to_string()
            }
        };
        self.frontend.say(chat, &code_block(&text));
        Ok(())
    }
}

/// Ours, the skills, and the servers' prompts.
fn available(skills: &SkillList, prompts: Vec<PromptInfo>) -> Vec<AvailableCommand> {
    let hint = |text: &str| AvailableCommandInput::Unstructured(UnstructuredCommandInput::new(text));
    let mut commands = Vec::new();
    for (command, name, description) in COMMANDS {
        commands.push(AvailableCommand::new(name, description).input(command.argument().map(hint)));
    }
    for skill in skills.usable().filter(|skill| named(&skill.name).is_none()) {
        let description = one_line(&skill.description, MAX_DESCRIPTION);
        commands.push(AvailableCommand::new(&skill.name, description).input(hint("what to do")));
    }
    for prompt in prompts {
        commands.push(AvailableCommand::new(format!("{}:{}", prompt.server, prompt.name), prompt.description));
    }
    commands
}

fn describe_context(context: &ContextUse) -> String {
    let mut lines: Vec<_> = context.parts.iter().map(|(part, tokens)| format!("{tokens:>7}  {part}")).collect();
    lines.push(context.to_string());
    lines.join("\n")
}

fn describe_models(models: &ChatModels) -> String {
    let mut lines = Vec::from_iter(models.problem.clone());
    lines.extend(models.current.iter().map(|current| format!("This chat uses {current}.")));
    let others = models.choices.iter().filter(|choice| Some(*choice) != models.current.as_ref());
    lines.extend(others.map(|choice| format!("Also available: {choice}")));
    lines.join("\n")
}

fn describe_skills(list: &SkillList) -> String {
    let describe = |skill: &SkillInfo| format!("{}: {}", skill.name, one_line(&skill.description, MAX_DESCRIPTION));
    let lines: Vec<_> = list.usable().map(describe).chain(list.problems()).collect();
    if lines.is_empty() { "There are no skills.".into() } else { lines.join("\n") }
}
