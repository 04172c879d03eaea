//! Tokens, and who may do what. The store holds only their hashes.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use proto::{Named, Nothing, Role, Token, TokenList, TokenName, TokenRequest, TokenText};

use crate::error::require;
use crate::files::{read_line, write_line};
use crate::store::Table;
use crate::{Error, Farm, Identity, Result, Store, now, random};

/// The token of the join command, and the file in the store that hands it over.
const JOIN: &str = "join";
pub(crate) const JOIN_FILE: &str = "join.token";
const MIN_SECRET_CHARS: usize = 24;
const MAX_TOKENS: usize = 10_000;

pub(crate) struct Tokens {
    named: BTreeMap<String, Token>,
    /// The roles of valid tokens by their hashes, which an attacker cannot steer to time a look-up.
    valid: HashMap<String, Role>,
    /// What follows the secret in a new token.
    pin: String,
}

impl Tokens {
    pub fn load(store: &Store, pin: &str) -> Result<Self> {
        let named = store.load::<Token>(Table::Token)?;
        let valid = named.values().filter(|token| token.revoked_at == 0);
        let valid = valid.map(|token| (token.hash.clone(), token.role()));
        Ok(Self {
            valid: valid
                .chain([(hash(store.token()), Role::Operator)])
                .collect(),
            named,
            pin: pin.into(),
        })
    }

    fn put(&mut self, token: Token, store: &mut Store) {
        if let Some(old) = self.named.insert(token.name.clone(), token.clone()) {
            self.valid.remove(&old.hash);
        }
        if token.revoked_at == 0 {
            self.valid.insert(token.hash.clone(), token.role());
        }
        store.put(Table::Token, &token.name, &token);
    }

    fn add(&mut self, name: &str, role: Role, secret: &str, store: &mut Store) {
        let token = Token {
            name: name.into(),
            role: role.into(),
            hash: hash(secret),
            created_at: now(),
            revoked_at: 0,
        };
        self.put(token, store);
    }

    fn revoke(&mut self, name: &str, store: &mut Store) -> Option<Token> {
        let mut token = self.named.get(name)?.clone();
        if token.revoked_at == 0 {
            token.revoked_at = now();
            self.put(token.clone(), store);
        }
        Some(shown(&token))
    }

    /// Takes in the tokens of the secrets folder, and returns the file of the join command's token.
    pub fn provision(
        &mut self,
        secrets: Option<&Path>,
        store: &mut Store,
    ) -> Result<Option<PathBuf>> {
        let mut join = None;
        let mut seen = Vec::new();
        for &role in Role::ALL {
            let name = file_name(role);
            let Some(path) = secrets.map(|folder| folder.join(&name)) else {
                break;
            };
            let cannot = |cause| Error::Invalid(format!("cannot read {}: {cause}", path.display()));
            let Some(token) = read_line(&path).map_err(cannot)? else {
                continue;
            };
            let secret = proto::secret(&token);
            require!(
                secret.len() >= MIN_SECRET_CHARS && token.chars().all(|c| c.is_ascii_graphic()),
                "{} must hold one token of at least {MIN_SECRET_CHARS} letters and digits",
                path.display()
            );
            require!(
                !seen.contains(&hash(secret)),
                "{} holds the token of another role; give each role its own",
                path.display()
            );
            seen.push(hash(secret));
            // One that was revoked stays so until the file changes.
            if self
                .named
                .get(&name)
                .is_none_or(|old| old.hash != hash(secret))
            {
                self.add(&name, role, secret, store);
            }
            join = join.or((role == Role::Agent).then_some(path));
        }
        if join.is_some() {
            return Ok(join);
        }
        let path = store.path().join(JOIN_FILE);
        let secret = if self.named.contains_key(JOIN) {
            let kept = read_line(&path).map_err(|cause| store.unusable(cause))?;
            kept.filter(|token| self.valid.contains_key(&hash(token)))
        } else {
            let secret = new_secret();
            self.add(JOIN, Role::Agent, &secret, store);
            Some(secret)
        };
        let Some(secret) = secret else {
            return Ok(None);
        };
        let token = format!("{}{}", proto::secret(&secret), self.pin);
        write_line(store.path(), JOIN_FILE, &token).map_err(|cause| store.unusable(cause))?;
        Ok(Some(path))
    }
}

impl Farm {
    /// Nothing for a token that is wrong or revoked. This does not wait for the store.
    pub fn role(&self, token: &str) -> Option<Role> {
        self.tokens().valid.get(&hash(token)).copied()
    }

    pub fn create_token(&self, request: TokenRequest) -> Result<TokenText> {
        let name = &request.name;
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_@.".contains(c);
        require!(
            (1..=64).contains(&name.len()) && name.chars().all(plain),
            "a token's name has up to 64 letters, digits and - _ @ ."
        );
        self.durably(|state| {
            let mut tokens = self.tokens();
            require!(
                tokens.named.get(name).is_none_or(|old| old.revoked_at > 0),
                "there is a token named {name}; revoke it, or choose another name"
            );
            require!(
                tokens.named.len() < MAX_TOKENS,
                "a store has at most {MAX_TOKENS} tokens"
            );
            let secret = new_secret();
            tokens.add(name, request.role(), &secret, &mut state.store);
            Ok(TokenText {
                token: secret + &tokens.pin,
            })
        })
    }

    pub fn list_tokens(&self, _: Nothing) -> Result<TokenList> {
        let tokens = self.tokens().named.values().map(shown).collect();
        Ok(TokenList { tokens })
    }

    pub fn revoke_token(&self, TokenName { name }: TokenName) -> Result<Token> {
        self.durably(|state| {
            // The name is not repeated, in case someone gave the token in its place.
            self.tokens()
                .revoke(&name, &mut state.store)
                .ok_or_else(|| {
                    Error::NotFound(
                        "no token has that name; `shaderfarm token list` has them".into(),
                    )
                })
        })
    }
}

/// Fills a folder with a certificate and a token for each role, and keeps those that it has.
pub fn make_secrets(folder: &Path) -> Result<Vec<PathBuf>> {
    let pin = Identity::kept_in(folder)?.pin;
    let make = |&role| {
        let (name, path) = (file_name(role), folder.join(file_name(role)));
        let written = read_line(&path).and_then(|old| {
            let token = old.unwrap_or_else(new_secret);
            write_line(folder, &name, &format!("{}{pin}", proto::secret(&token)))
        });
        written
            .map_err(|cause| Error::Invalid(format!("cannot write {}: {cause}", path.display())))?;
        Ok(path)
    };
    Role::ALL.iter().map(make).collect()
}

fn file_name(role: Role) -> String {
    format!("{role}.token")
}

fn shown(token: &Token) -> Token {
    Token {
        hash: String::new(),
        ..token.clone()
    }
}

fn hash(token: &str) -> String {
    proto::fingerprint(proto::secret(token).as_bytes())
}

pub(crate) fn new_secret() -> String {
    (0..4).map(|_| format!("{:016x}", random())).collect()
}
