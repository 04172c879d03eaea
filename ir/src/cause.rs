//! What tells one bug from another: a failure's message, or else the traits that its case needs.
//! The reducer names the traits; agents and the coordinator compare them by these rules.

/// How much a trait says of which bug it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    /// Nearly every bug needs some control flow.
    Flow,
    /// Types, kinds of variable and stand-in operations, which many bugs share.
    Common,
    Telling,
}

pub fn weight(name: &str) -> Weight {
    match name {
        "branch" | "switch" | "loop" | "call" | "break" | "continue" | "return" => Weight::Flow,
        "vector"
        | "array or struct"
        | "private variable"
        | "specialisation constant"
        | "narrow integer"
        | "64-bit integer"
        | "16-bit float"
        | "32-bit float"
        | "float conversion"
        | "IAdd" => Weight::Common,
        _ => Weight::Telling,
    }
}

pub fn heaviest(traits: &[String]) -> Option<Weight> {
    traits.iter().map(|name| weight(name)).max()
}

/// Whether a case with these traits is one more case of the bug that needs `known`.
pub fn explains(known: &[String], traits: &[String]) -> bool {
    // Which construct holds an operation is mostly chance. For a barrier it is the very subject.
    let any_flow_will_do = known.iter().any(|name| {
        weight(name) == Weight::Telling && !["barrier", "fence", "do-while"].contains(&&**name)
    }) && traits.iter().any(|name| weight(name) == Weight::Flow);
    let is_there =
        |name: &String| traits.contains(name) || (any_flow_will_do && weight(name) == Weight::Flow);
    heaviest(known) == heaviest(traits) && known.iter().all(is_there)
}

/// Words that say how a process ended, but not why.
const BARE_WORDS: &str = "aborted code compiling core crashed device died driver dumped error exit \
    exited failed fault killed lost process running segmentation signal status the unknown was \
    while with without words worker";

/// Whether a normalised message names a cause, as an assertion does and a bare SIGSEGV does not.
pub fn is_telling(signature: &str) -> bool {
    let signature = signature.to_lowercase();
    let is_bare = |word: &str| {
        word.len() < 3
            || (word.starts_with("sig") && word.len() <= 7)
            || BARE_WORDS.split(' ').any(|bare| bare == word)
    };
    !signature.split(|c: char| !c.is_alphabetic()).all(is_bare)
}

/// Whether a browser's name for its adapter, which is all that it tells, points to this driver.
pub fn names_driver(adapter: &str, driver: &str) -> bool {
    let first_word = driver.split_whitespace().next();
    let mut words = adapter.split(|c: char| !c.is_alphanumeric());
    first_word.is_some_and(|first| words.any(|word| word.eq_ignore_ascii_case(first)))
}
