//! Highlighted source, and the difference between two sources.

use std::time::Duration;

use askama::Template;
use similar::{ChangeTag, TextDiff};

use super::words;

const MAX_LINES: usize = 1500;
const DIFF_CONTEXT: usize = 3;
/// After this long, a diff settles for a coarser answer.
const DIFF_PATIENCE: Duration = Duration::from_millis(50);

const KEYWORDS: &str = "break buffer case coherent const continue continuing default do else \
    enable false fn for if in inout layout let loop out override readonly return shared struct \
    switch true uniform var volatile while";
/// Without their digits.
const TYPES: &str = "array atomic bool bvec f float float_t fvec i int int_t ivec mat ptr u uint \
    uint_t uvec vec void";

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Glsl,
    Wgsl,
    Spirv,
    Amber,
}

impl Language {
    pub fn of_shader(source: &str) -> Self {
        match source.contains("@compute") {
            true => Self::Wgsl,
            false => Self::Glsl,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Glsl => "GLSL",
            Self::Wgsl => "WGSL",
            Self::Spirv => "SPIR-V",
            Self::Amber => "AmberScript",
        }
    }

    fn comment(self) -> &'static str {
        match self {
            Self::Glsl | Self::Wgsl => "//",
            Self::Spirv => ";",
            Self::Amber => "#",
        }
    }

    fn classify(self, word: &str) -> Option<Class> {
        let among = |list: &str, word: &str| list.split_whitespace().any(|known| known == word);
        let lower = word.to_ascii_lowercase();
        let synchronises = lower.contains("barrier") || lower.contains("atomic");
        Some(match self {
            _ if word.starts_with(|c: char| c.is_ascii_digit() || c == '"') => Class::Literal,
            Self::Amber if word.starts_with(char::is_uppercase) => Class::Keyword,
            Self::Spirv if word.starts_with("Op") && synchronises => Class::Sync,
            Self::Spirv if word.starts_with("OpType") => Class::Type,
            Self::Spirv if word.starts_with("Op") => Class::Keyword,
            Self::Spirv if word.starts_with(char::is_uppercase) => Class::Builtin,
            Self::Amber | Self::Spirv => return None,
            _ if among(KEYWORDS, word) || word.starts_with('#') => Class::Keyword,
            _ if among(TYPES, &word.replace(char::is_numeric, "")) => Class::Type,
            _ if word.starts_with('@') || lower.starts_with("gl_") => Class::Builtin,
            _ if synchronises => Class::Sync,
            _ => return None,
        })
    }

    /// The tokens' texts add up to the line.
    fn tokens(self, line: &str) -> Vec<Token> {
        let in_word = |c: char| c.is_alphanumeric() || "_@#%".contains(c);
        let mut tokens: Vec<Token> = Vec::new();
        let mut rest = line;
        while let Some(first) = rest.chars().next() {
            let in_number = |c: char| c == '.' && first.is_ascii_digit();
            let (end, class) = if rest.starts_with(self.comment()) {
                (rest.len(), Some(Class::Comment))
            } else {
                let end = match first {
                    '"' => rest[1..].find('"').map(|quote| quote + 2),
                    _ if in_word(first) => rest.find(|c| !in_word(c) && !in_number(c)),
                    _ => Some(first.len_utf8()),
                };
                let word = &rest[..end.unwrap_or(rest.len())];
                let worth_a_look = in_word(first) || first == '"';
                (
                    word.len(),
                    worth_a_look.then(|| self.classify(word)).flatten(),
                )
            };
            let text;
            (text, rest) = rest.split_at(end);
            match tokens.last_mut().filter(|last| last.class == class) {
                Some(last) => last.text += text,
                None => tokens.push(Token {
                    class,
                    text: text.into(),
                }),
            }
        }
        tokens
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Keyword,
    Type,
    Literal,
    Builtin,
    /// Barriers and atomics, which most findings are about.
    Sync,
    Comment,
}

impl Class {
    fn name(self) -> &'static str {
        match self {
            Self::Keyword => "keyword",
            Self::Type => "type",
            Self::Literal => "literal",
            Self::Builtin => "builtin",
            Self::Sync => "sync",
            Self::Comment => "comment",
        }
    }
}

struct Token {
    class: Option<Class>,
    text: String,
}

struct Line {
    change: ChangeTag,
    tokens: Vec<Token>,
}

impl Line {
    fn element(&self) -> &'static str {
        match self.change {
            ChangeTag::Equal => "span",
            ChangeTag::Delete => "del",
            ChangeTag::Insert => "ins",
        }
    }
}

#[derive(Template)]
#[template(path = "listing.html")]
pub struct Listing {
    pub language: Language,
    is_diff: bool,
    lines: Vec<Line>,
    cut: u64,
}

impl Listing {
    /// Nothing for an empty text.
    pub fn new(language: Language, text: &str) -> Option<Self> {
        let lines = text.trim_end().lines().map(|line| (ChangeTag::Equal, line));
        Self::of_lines(language, false, lines)
    }

    /// Nothing if the texts are the same.
    pub fn diff(language: Language, old: &str, new: &str) -> Option<Self> {
        let diff = TextDiff::configure()
            .timeout(DIFF_PATIENCE)
            .diff_lines(old, new);
        let mut lines = Vec::new();
        for hunk in diff.grouped_ops(DIFF_CONTEXT) {
            if !lines.is_empty() {
                lines.push((ChangeTag::Equal, "⋯"));
            }
            let changes = hunk.iter().flat_map(|op| diff.iter_changes(op));
            lines.extend(changes.map(|change| (change.tag(), change.value().trim_end())));
        }
        Self::of_lines(language, true, lines.into_iter())
    }

    fn of_lines<'a>(
        language: Language,
        is_diff: bool,
        mut texts: impl Iterator<Item = (ChangeTag, &'a str)>,
    ) -> Option<Self> {
        let line = |(change, text)| Line {
            change,
            tokens: language.tokens(text),
        };
        let lines: Vec<_> = texts.by_ref().take(MAX_LINES).map(line).collect();
        (!lines.is_empty()).then(|| Self {
            language,
            is_diff,
            lines,
            cut: texts.count() as u64,
        })
    }
}

/// The parts of an exported Amber script.
#[derive(Default)]
pub struct Script {
    /// From the comment above each shader.
    pub source: String,
    pub assembly: String,
    /// Buffers, pipelines, runs and expectations.
    pub commands: String,
}

impl Script {
    pub fn split(text: &str) -> Self {
        let mut script = Self::default();
        let mut comment = String::new();
        let mut lines = text.split_inclusive('\n');
        while let Some(line) = lines.next() {
            if let Some(text) = line.strip_prefix('#') {
                comment += text.strip_prefix(' ').unwrap_or(text);
                continue;
            }
            if line.starts_with("SHADER ") {
                script.source += &comment;
                let body = lines.by_ref().take_while(|line| line.trim_end() != "END");
                script.assembly.extend(body);
            } else if !line.trim().is_empty() {
                script.commands += line;
            }
            comment.clear();
        }
        script
    }
}
