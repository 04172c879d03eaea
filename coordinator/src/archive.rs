//! The file that holds a backup. See `docs/store.md`.

use std::io::{self, BufRead, Read, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use proto::Record;
use xxhash_rust::xxh3::Xxh3;

const MAGIC: &str = "shaderfarm-backup";
const END: &str = "end";
/// Room for the largest message, in base 64.
const MAX_LINE_BYTES: u64 = 48 << 20;

pub struct Writer<W> {
    out: W,
    hash: Xxh3,
    records: u64,
}

impl<W: Write> Writer<W> {
    pub fn new(mut out: W, format: u32) -> io::Result<Self> {
        writeln!(out, "{MAGIC} {format}")?;
        Ok(Self {
            out,
            hash: Xxh3::new(),
            records: 0,
        })
    }

    pub fn write(&mut self, record: &Record) -> io::Result<()> {
        let line = format!("{} {}\n", record.key, STANDARD.encode(&record.value));
        self.hash.update(line.as_bytes());
        self.records += 1;
        self.out.write_all(line.as_bytes())
    }

    /// Returns how many records there were.
    pub fn finish(mut self) -> io::Result<u64> {
        writeln!(self.out, "{END} {:016x}", self.hash.digest())?;
        self.out.flush().map(|()| self.records)
    }
}

pub struct Reader<R> {
    input: R,
    hash: Xxh3,
    pub format: u32,
}

fn damaged(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}

/// The two words of the next line.
fn line(input: &mut impl BufRead) -> Option<(String, String)> {
    let mut text = String::new();
    input.take(MAX_LINE_BYTES).read_line(&mut text).ok()?;
    let (key, value) = text
        .trim_start_matches('\u{feff}')
        .trim_end()
        .rsplit_once(' ')?;
    Some((key.into(), value.into()))
}

impl<R: BufRead> Reader<R> {
    pub fn new(mut input: R) -> io::Result<Self> {
        let format = line(&mut input)
            .filter(|(magic, _)| magic == MAGIC)
            .and_then(|(_, number)| number.parse().ok());
        let format = format
            .ok_or_else(|| damaged("it is no backup; `shaderfarm store backup` writes them"))?;
        Ok(Self {
            input,
            hash: Xxh3::new(),
            format,
        })
    }

    /// Nothing at the end, once the whole file has proved sound.
    pub fn read(&mut self) -> io::Result<Option<Record>> {
        let broken = || damaged("it is cut short or damaged");
        let (key, text) = line(&mut self.input).ok_or_else(broken)?;
        if key == END {
            return (text == format!("{:016x}", self.hash.digest()))
                .then_some(None)
                .ok_or_else(broken);
        }
        self.hash.update(format!("{key} {text}\n").as_bytes());
        let value = STANDARD.decode(text).map_err(|_| broken())?;
        Ok(Some(Record { key, value }))
    }
}
