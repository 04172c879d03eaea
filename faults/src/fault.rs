//! Faults, their names, and the catalogue.

use std::fmt;
use std::str::FromStr;

use crate::context::Context;
use crate::operation::{Operation, Rewrite, Variant};
use crate::table::{self, OPERATIONS};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NameError {
    #[error(
        "unknown fault {0:?}: faults are named like iadd-to-isub, atomic-add-split.workgroup or barrier-dropped@loop"
    )]
    Fault(String),
    #[error("unknown operation {0:?}: operations are named like imul, atomic-add or barrier")]
    Operation(String),
    #[error("{operation} has no variant {variant:?}: it has {known}")]
    Variant {
        operation: &'static str,
        variant: String,
        known: String,
    },
    #[error(
        "unknown context {0:?}: use anywhere, loop, nested-loop, branch, switch, call, or two joined by +"
    )]
    Context(String),
    #[error("unknown effect {0:?}: use crash, hang, device-lost or reject")]
    Effect(String),
    #[error("bad rate {0:?}: write /10 for one run in ten")]
    Rate(String),
}

/// Some of the instructions of one operation, named `OPERATION[.VARIANT][@CONTEXT]`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Sites {
    /// A row of the table.
    row: usize,
    pub variant: Option<Variant>,
    pub context: Context,
}

impl Sites {
    pub fn operation(&self) -> &'static Operation {
        &OPERATIONS[self.row]
    }

    /// Reads a variant and a context from the end of a name. `find` turns the rest into a row and something more.
    fn parse<T>(
        name: &str,
        find: impl FnOnce(&str) -> Result<(usize, T), NameError>,
    ) -> Result<(Sites, T), NameError> {
        let (name, context) = name.split_once('@').unwrap_or((name, "anywhere"));
        let (name, variant) = name
            .split_once('.')
            .map_or((name, None), |(name, variant)| (name, Some(variant)));
        let (row, more) = find(name)?;
        let context = Context::named(context).ok_or_else(|| NameError::Context(context.into()))?;
        let variant = variant
            .map(|variant| variant_named(&OPERATIONS[row], variant))
            .transpose()?;
        Ok((
            Sites {
                row,
                variant,
                context,
            },
            more,
        ))
    }
}

fn variant_named(operation: &Operation, name: &str) -> Result<Variant, NameError> {
    let variants = operation.domain.variants();
    variants
        .iter()
        .copied()
        .find(|variant| variant.name() == name)
        .ok_or_else(|| {
            let names: Vec<_> = variants.iter().map(|variant| variant.name()).collect();
            let known = if names.is_empty() {
                "none".into()
            } else {
                names.join(", ")
            };
            NameError::Variant {
                operation: operation.name,
                variant: name.into(),
                known,
            }
        })
}

impl FromStr for Sites {
    type Err = NameError;

    fn from_str(name: &str) -> Result<Self, NameError> {
        let find = |name: &str| {
            Ok((
                table::find(name).ok_or_else(|| NameError::Operation(name.into()))?,
                (),
            ))
        };
        Ok(Sites::parse(name, find)?.0)
    }
}

/// A model of one compiler bug, named `OPERATION-REWRITE[.VARIANT][@CONTEXT]`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fault {
    pub(crate) sites: Sites,
    /// Which of the operation's rewrites.
    index: usize,
}

impl Fault {
    pub(crate) fn rewrite(&self) -> Rewrite {
        self.sites.operation().rewrites[self.index]
    }

    /// The operation that goes wrong, such as `iadd`.
    pub fn operation(&self) -> &'static str {
        self.sites.operation().name
    }

    /// The name without variant and context, such as `iadd-to-isub`.
    pub fn rewrite_name(&self) -> String {
        let operation = self.operation();
        match self.rewrite() {
            Rewrite::To(other) => format!(
                "{operation}-to-{}",
                other.rsplit('-').next().unwrap_or(other)
            ),
            Rewrite::Named(change, _) => format!("{operation}-{change}"),
        }
    }

    pub fn context(&self) -> Context {
        self.sites.context
    }

    fn narrowed(self, variant: Option<Variant>, context: Context) -> Fault {
        Fault {
            sites: Sites {
                variant,
                context,
                ..self.sites
            },
            ..self
        }
    }

    fn variants(&self) -> &'static [Variant] {
        self.sites.operation().domain.variants()
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut name = self.rewrite_name();
        if let Some(variant) = self.sites.variant {
            name = format!("{name}.{}", variant.name());
        }
        if self.context() != Context::ANYWHERE {
            name = format!("{name}@{}", self.context());
        }
        f.pad(&name)
    }
}

impl fmt::Debug for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Fault {
    type Err = NameError;

    fn from_str(name: &str) -> Result<Self, NameError> {
        let (sites, index) = Sites::parse(name, |name| {
            let fault = rewrites()
                .find(|fault| name.starts_with(fault.operation()) && fault.rewrite_name() == name);
            fault
                .map(|fault| (fault.sites.row, fault.index))
                .ok_or_else(|| NameError::Fault(name.into()))
        })?;
        Ok(Fault { sites, index })
    }
}

/// Each rewrite once, striking anywhere.
fn rewrites() -> impl Iterator<Item = Fault> {
    OPERATIONS.iter().enumerate().flat_map(|(row, operation)| {
        let sites = Sites {
            row,
            variant: None,
            context: Context::ANYWHERE,
        };
        (0..operation.rewrites.len()).map(move |index| Fault { sites, index })
    })
}

/// A sample of [`full_catalogue`] that is quick enough to run: each rewrite anywhere and in one context, and one
/// variant of each operation that has any. Contexts, rewrites and variants are dealt out in turn.
pub fn catalogue() -> Vec<Fault> {
    let contexts = Context::all();
    let mut contexts = contexts[1..].iter().cycle();
    let mut faults = Vec::new();
    for fault in rewrites() {
        faults.push(fault);
        faults.extend(
            contexts
                .next()
                .map(|&context| fault.narrowed(None, context)),
        );
        let (row, variants) = (fault.sites.row, fault.variants());
        let count = fault.sites.operation().rewrites.len();
        // Shifting each round keeps a variant from always meeting the same rewrite.
        if !variants.is_empty() && fault.index == (row + row / variants.len()) % count {
            faults.push(fault.narrowed(Some(variants[row % variants.len()]), Context::ANYWHERE));
        }
    }
    faults
}

/// Every rewrite, of every variant, in every context.
pub fn full_catalogue() -> Vec<Fault> {
    let contexts = Context::all();
    let mut faults = Vec::new();
    for fault in rewrites() {
        for variant in std::iter::once(None).chain(fault.variants().iter().copied().map(Some)) {
            faults.extend(
                contexts
                    .iter()
                    .map(|&context| fault.narrowed(variant, context)),
            );
        }
    }
    faults
}
