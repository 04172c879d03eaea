//! Splits a script into words and lines.

use crate::layout::Number;
use crate::script::Keyword;
use crate::{Position, Problem};

pub type Result<T> = std::result::Result<T, Problem>;

/// A cursor over text whose lines end in `\n`. It always rests on a word or at the end of a line.
pub struct Lexer<'a> {
    rest: &'a str,
    at: Position,
}

/// The length of a backslash that joins two lines, with the line's end.
fn continuation(text: &str) -> Option<usize> {
    let after = text
        .strip_prefix('\\')?
        .trim_start_matches([' ', '\t'])
        .strip_prefix('\n')?;
    Some(text.len() - after.len())
}

fn number(word: &str) -> Option<Number> {
    let digits = word.strip_prefix(['-', '+']).unwrap_or(word);
    let magnitude = match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16).ok()?,
        None => match digits.parse::<u64>() {
            Ok(magnitude) if !digits.starts_with('+') => magnitude,
            _ => return word.parse().ok().map(Number::Float),
        },
    };
    Some(Number::Int(
        i128::from(magnitude) * if word.starts_with('-') { -1 } else { 1 },
    ))
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut lexer = Self {
            rest: text,
            at: Position { line: 1, column: 1 },
        };
        lexer.take(0);
        lexer
    }

    pub fn at(&self) -> Position {
        self.at
    }

    fn advance(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        for c in taken.chars() {
            self.at.column += 1;
            if c == '\n' {
                self.at = Position {
                    line: self.at.line + 1,
                    column: 1,
                };
            }
        }
        self.rest = rest;
        taken
    }

    /// Takes `length` bytes, and the blanks and comment after them.
    fn take(&mut self, length: usize) -> &'a str {
        let taken = self.advance(length);
        loop {
            let skip = match self.rest.chars().next() {
                Some('#') => self.rest.find('\n').unwrap_or(self.rest.len()),
                Some('\\') => continuation(self.rest).unwrap_or(0),
                Some(c) if c != '\n' && (c.is_whitespace() || c == '\0') => c.len_utf8(),
                _ => 0,
            };
            if skip == 0 {
                return taken;
            }
            self.advance(skip);
        }
    }

    /// The next word; empty at the end of a line.
    pub fn peek(&self) -> &'a str {
        let ends = |&(i, c): &(usize, char)| {
            c.is_whitespace()
                || matches!(c, '#' | '%' | '\0')
                || (c == '\\' && continuation(&self.rest[i..]).is_some())
        };
        match self.rest.char_indices().find(ends) {
            Some((0, '%')) => "%",
            Some((end, _)) => &self.rest[..end],
            None => self.rest,
        }
    }

    pub fn at_line_end(&self) -> bool {
        self.rest.is_empty() || self.rest.starts_with('\n')
    }

    /// Moves to the next word, on whatever line. False at the end of the text.
    pub fn next_word(&mut self) -> bool {
        while self.rest.starts_with('\n') {
            self.take(1);
        }
        !self.rest.is_empty()
    }

    /// Moves to the next word of the block opened at `start`. False once its `END` line is taken.
    pub fn in_block(&mut self, block: &str, start: Position) -> Result<bool> {
        if !self.next_word() {
            return Err(Problem::error(start, format!("this {block} has no END")));
        }
        if self.eat("END") {
            return self.end_line().map(|()| false);
        }
        Ok(true)
    }

    pub fn expected<T>(&self, what: &str) -> Result<T> {
        let found = match self.peek() {
            "" => "the end of the line".into(),
            word => format!("`{word:.60}`"),
        };
        Err(Problem::error(
            self.at,
            format!("expected {what}, found {found}"),
        ))
    }

    /// Takes the next word if `read` makes something of it.
    pub fn maybe<T>(&mut self, read: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        let word = self.peek();
        let value = read(Some(word).filter(|word| !word.is_empty())?)?;
        self.take(word.len());
        Some(value)
    }

    pub fn read<T>(&mut self, what: &str, read: impl FnOnce(&'a str) -> Option<T>) -> Result<T> {
        self.maybe(read).map_or_else(|| self.expected(what), Ok)
    }

    pub fn eat(&mut self, keyword: &str) -> bool {
        self.maybe(|word| (word == keyword).then_some(())).is_some()
    }

    pub fn require(&mut self, keyword: &str) -> Result<()> {
        self.read(keyword, |word| (word == keyword).then_some(()))
    }

    pub fn end_line(&mut self) -> Result<()> {
        if self.at_line_end() {
            Ok(())
        } else {
            self.expected("the end of the line")
        }
    }

    pub fn keyword<T: Keyword>(&mut self) -> Result<T> {
        self.maybe(T::named).map(Ok).unwrap_or_else(|| {
            let words: Vec<_> = T::ALL.iter().map(|row| row.0).collect();
            self.expected(&format!("one of {}", words.join(", ")))
        })
    }

    pub fn name(&mut self, what: &str) -> Result<String> {
        let valid = |word: &str| word.len() <= 256 && word != "END" && !word.contains(['\\', '"']);
        self.read(what, |word| valid(word).then(|| word.into()))
    }

    /// A word, or anything between quotes.
    pub fn path(&mut self) -> Result<String> {
        let Some(quoted) = self.rest.strip_prefix('"') else {
            let length = self
                .rest
                .find(char::is_whitespace)
                .unwrap_or(self.rest.len());
            return if length == 0 {
                self.expected("a path")
            } else {
                Ok(self.take(length).into())
            };
        };
        let (mut path, mut escaped) = (String::new(), false);
        for (i, c) in quoted.char_indices().take_while(|&(_, c)| c != '\n') {
            if !escaped && c == '"' {
                self.take(i + 2);
                return Ok(path);
            }
            escaped = !escaped && c == '\\';
            path.extend((!escaped).then_some(c));
        }
        Err(Problem::error(self.at, "this quote is never closed"))
    }

    pub fn maybe_number(&mut self) -> Option<Number> {
        self.maybe(number)
    }

    pub fn number(&mut self, what: &str) -> Result<Number> {
        self.read(what, number)
    }

    /// A whole number, of any sign. `4.0` counts as one.
    pub fn whole(&mut self, what: &str) -> Result<Number> {
        self.read(what, |word| match number(word)? {
            Number::Float(value) if value.fract() == 0.0 && value.abs() <= 2f64.powi(53) => {
                Some(Number::Int(value as i128))
            }
            Number::Float(_) => None,
            integer => Some(integer),
        })
    }

    /// An integer that fits `T`.
    pub fn integer<T: TryFrom<i128>>(&mut self, what: &str) -> Result<T> {
        self.read(what, |word| match number(word)? {
            Number::Int(value) => value.try_into().ok(),
            Number::Float(_) => None,
        })
    }

    /// The integer after `keyword`, if that comes next.
    pub fn option(&mut self, keyword: &str) -> Result<Option<u32>> {
        if self.eat(keyword) {
            self.integer("a number of bytes").map(Some)
        } else {
            Ok(None)
        }
    }

    /// The lines after this one up to `END`, and the number of the first.
    ///
    /// Upstream Amber stops at any three letters `END`. We pass over those that cannot be meant:
    /// inside a word or a `//` comment, or with more on their line. `END` may touch a
    /// byte in hex, which is the only way that upstream reads `SPIRV-HEX`.
    pub fn body(&mut self, block: &str, start: Position) -> Result<(String, u32)> {
        self.end_line()?;
        self.advance(self.rest.len().min(1));
        let (first_line, mut length) = (self.at.line, 0);
        for line in self.rest.split_inclusive('\n') {
            let code = if line.trim_start().starts_with(';') {
                ""
            } else {
                line.split("//").next().unwrap_or(line)
            };
            let closes = |&(at, _): &(usize, &str)| {
                let after = line[at + "END".len()..].trim_start();
                if !after.is_empty() && !after.starts_with('#') {
                    return false;
                }
                let word = line[..at]
                    .rsplit(|c: char| !c.is_alphanumeric() && c != '_')
                    .next()
                    .unwrap_or_default();
                let digits = word.trim_start_matches("0x");
                word.is_empty() || (digits.len() == 2 && u8::from_str_radix(digits, 16).is_ok())
            };
            if let Some((at, _)) = code.match_indices("END").find(closes) {
                let text = self.advance(length + at).into();
                self.take("END".len());
                return Ok((text, first_line));
            }
            length += line.len();
        }
        Err(Problem::error(start, format!("this {block} has no END")))
    }
}
