//! `search`: how tools are found.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::variables::check_names_a_variable;

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(
    default,
    expecting = r#"an object such as {"embeddings": {"model": "sentence-transformers/all-MiniLM-L6-v2"}}"#
)]
pub struct SearchSettings {
    /// Also find tools by meaning. Without it, search goes by words alone, and nothing is downloaded.
    pub embeddings: Option<EmbeddingSettings>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(expecting = r#"an object such as {"model": "sentence-transformers/all-MiniLM-L6-v2"}"#)]
pub struct EmbeddingSettings {
    /// A model on the Hugging Face hub, such as `sentence-transformers/all-MiniLM-L6-v2`, or a folder with one. With
    /// `base_url`, that endpoint's name for its model.
    pub model: String,
    /// An OpenAI-compatible API that has `/embeddings`. It is sent tools' descriptions, and every query.
    #[serde(alias = "baseUrl")]
    pub base_url: Option<String>,
    /// The variable or stored secret that holds the endpoint's key.
    #[serde(default, alias = "apiKeyEnv", deserialize_with = "variable_name")]
    #[schemars(with = "Option<String>")]
    pub api_key_env: Option<String>,
    /// What the model expects before a query. It is known for E5 and Nomic models.
    pub query_prefix: Option<String>,
    /// What the model expects before a tool's description.
    pub document_prefix: Option<String>,
}

impl EmbeddingSettings {
    /// What goes before a query, and what goes before a description.
    pub fn prefixes(&self) -> (&str, &str) {
        let model = self.model.to_lowercase();
        let is_family = |name| model.split(|c: char| !c.is_alphanumeric()).any(|word| word == name);
        let (query, document) = if is_family("e5") {
            ("query: ", "passage: ")
        } else if is_family("nomic") {
            ("search_query: ", "search_document: ")
        } else {
            ("", "")
        };
        (self.query_prefix.as_deref().unwrap_or(query), self.document_prefix.as_deref().unwrap_or(document))
    }
}

fn variable_name<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let name = String::deserialize(deserializer)?;
    check_names_a_variable("api_key_env", &name).map_err(serde::de::Error::custom)?;
    Ok(Some(name))
}
