//! `shaderfarm token`.

use std::path::PathBuf;

use anyhow::Result;
use proto::{Nothing, Role, Token, TokenName, TokenRequest};
use serde_json::{Value, json};

use crate::Exit;
use crate::connect::{Hosting, Place};
use crate::findings::named;
use crate::output::{self, Format};
use crate::words;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Make a token and print it; it cannot be shown again
    Create {
        /// Whose it is
        name: String,
        #[arg(long, value_parser = named::<Role>())]
        role: Role,
    },
    /// List tokens by name
    List,
    /// Refuse a token from now on
    Revoke { name: String },
    /// Write a certificate and a token for each role, for `coordinator --secrets`
    Provision {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

pub fn run(Args { command, place }: Args, format: Format) -> Result<Exit> {
    match command {
        Command::Create { name, role } => {
            let request = TokenRequest {
                name: name.clone(),
                role: role.into(),
            };
            let made = place.with(Hosting::Briefly, async |to| {
                call!(to, create_token, request)
            })?;
            match format {
                Format::Json => output::json(
                    &json!({ "name": name, "role": role.to_string(), "token": made.token }),
                )?,
                Format::Text => say!("{}", made.token),
            }
        }
        Command::List => {
            let all = place.with(Hosting::Briefly, async |to| {
                call!(to, list_tokens, Nothing {})
            })?;
            match format {
                Format::Json => output::json(&all.tokens.iter().map(json).collect::<Vec<_>>())?,
                Format::Text => output::table(
                    &["NAME", "ROLE", "CREATED", "REVOKED"],
                    all.tokens.iter().map(row),
                ),
            }
        }
        Command::Revoke { name } => {
            let request = TokenName { name };
            let token = place.with(Hosting::Briefly, async |to| {
                call!(to, revoke_token, request)
            })?;
            match format {
                Format::Json => output::json(&json(&token))?,
                Format::Text => say!("Token {} is revoked.", token.name),
            }
        }
        Command::Provision { folder } => {
            let files = coordinator::make_secrets(&folder)?;
            let files: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
            match format {
                Format::Json => output::json(&json!({ "token_files": files }))?,
                Format::Text => say!(
                    "Wrote {} and a certificate. Give the coordinator --secrets {}",
                    files.join(", "),
                    words::quoted(&folder)
                ),
            }
        }
    }
    Ok(Exit::Done)
}

fn revoked(token: &Token) -> Option<String> {
    (token.revoked_at > 0).then(|| words::date(token.revoked_at))
}

fn row(token: &Token) -> Vec<String> {
    vec![
        token.name.clone(),
        token.role().to_string(),
        words::date(token.created_at),
        revoked(token).unwrap_or_default(),
    ]
}

fn json(token: &Token) -> Value {
    json!({
        "name": token.name,
        "role": token.role().to_string(),
        "created": words::date(token.created_at),
        "revoked": revoked(token),
    })
}
