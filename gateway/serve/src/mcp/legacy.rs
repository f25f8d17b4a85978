//! What a stateless server may send, and a client of the legacy protocol would refuse.

use clotho_shared::json::{Json, Object};
use clotho_shared::random_id;
use serde_json::json;

/// Such a client takes only an object as `structuredContent`, so any other value becomes text.
pub(super) fn tool_result(result: Json) -> Json {
    if memchr::memmem::find(result.as_bytes(), br#""structuredContent""#).is_none() {
        return result;
    }
    let mut members = result.object().unwrap_or_default();
    let Some(structured) = members.take("structuredContent").filter(|value| !value.is_object()) else { return result };

    let mut content = members.get("content").and_then(Json::items).unwrap_or_default();
    // Beside other content, `null` only means that there is no structured form.
    let adds_nothing = structured == Json::NULL && !content.is_empty();
    if !adds_nothing && !content.iter().any(|block| has_as_text(block, &structured)) {
        content.push(Json::of(&json!({"type": "text", "text": structured.to_string()})));
    }
    members.with("content", Json::array(&content)).to_json()
}

fn has_as_text(block: &Json, value: &Json) -> bool {
    block.get("text").is_some_and(|text| text.is_equivalent(value) || text.unquoted().is_equivalent(value))
}

/// Such a client needs an id in a URL elicitation.
pub(super) fn elicitation(params: Json) -> Json {
    let lacks_id =
        |params: &Object| params.text("mode").as_deref() == Some("url") && params.text("elicitationId").is_none();
    match params.object().filter(lacks_id) {
        Some(members) => members.with("elicitationId", Json::of(&random_id())).to_json(),
        None => params,
    }
}
