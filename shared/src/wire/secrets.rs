//! Requests for an overview of the secrets. No reply has a value.

use serde::{Deserialize, Serialize};

use crate::Secret;
use crate::secret_users::SecretUser;

#[derive(Debug, Serialize, Deserialize)]
pub struct ListSecrets {}

#[derive(Debug, Serialize, Deserialize)]
pub struct SecretList {
    pub stored: Vec<SecretRow>,
    /// The variables that a server or a profile needs, and that are not set anywhere.
    pub missing: Vec<SecretRow>,
    /// Why `stored` may be incomplete.
    pub problem: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SecretRow {
    pub name: String,
    pub users: Vec<SecretUser>,
}

/// For what a user has typed into a form. It is checked more than [`super::ChangeSecrets`] is.
#[derive(Debug, Serialize, Deserialize)]
pub struct SetSecret {
    pub name: String,
    pub value: Secret,
}
