//! The variables stored by `clotho secret set`.

use anyhow::Result;
use clotho_shared::bail_usage;
use clotho_shared::files::Stored;
use clotho_shared::variables::{Environment, is_variable_name};
use clotho_shared::wire::ChangeSecrets;
use serde::{Deserialize, Serialize};

use super::Vault;

#[derive(Default, Serialize, Deserialize)]
pub struct Secrets {
    pub secrets: Environment,
}

impl Stored for Secrets {
    const VERSION: u32 = 1;
}

impl Secrets {
    pub async fn read(vault: &Vault) -> Result<Self> {
        Ok(vault.load(&vault.home().secrets()).await?.unwrap_or_default())
    }

    pub async fn change(vault: &Vault, change: ChangeSecrets) -> Result<Self> {
        let path = vault.home().secrets();
        let _lock = vault.lock(&path).await?;
        let mut stored = Self::read(vault).await?;

        match change {
            ChangeSecrets::Nothing => return Ok(stored),
            ChangeSecrets::Set { name, .. } if !is_variable_name(&name) => {
                bail_usage!("a secret is named like a variable, with letters, digits and `_`, such as GITHUB_TOKEN")
            }
            ChangeSecrets::Set { name, value } => stored.secrets.set(name, value.expose()),
            ChangeSecrets::Remove { name } => {
                if !stored.secrets.remove(&name) {
                    bail_usage!("there is no secret `{name}`; `clotho secret list` shows them");
                }
            }
        }
        vault.save(&path, &stored).await?;
        Ok(stored)
    }
}
