//! Who may call what.

use tonic::Status;
use tonic::metadata::MetadataMap;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Agent,
    Viewer,
    Operator,
}

pub(crate) struct Tokens {
    /// The store's own token, which makes its holder an operator.
    pub owner: String,
}

impl Tokens {
    fn role(&self, token: &str) -> Option<Role> {
        constant_time_eq::constant_time_eq(token.as_bytes(), self.owner.as_bytes())
            .then_some(Role::Operator)
    }

    pub fn admit(&self, headers: &MetadataMap, needed: Role) -> Result<(), Status> {
        let header = headers
            .get("authorization")
            .and_then(|value| value.to_str().ok());
        match header.and_then(|value| self.role(value.strip_prefix("Bearer ")?)) {
            Some(role) if role == needed || role == Role::Operator => Ok(()),
            Some(_) => Err(Status::permission_denied(
                "this token's role does not allow that",
            )),
            None => Err(Status::unauthenticated(
                "the coordinator refused the token; give --token-file the coordinator.token in its store",
            )),
        }
    }
}
