//! Small text files.

use std::io::{self, Write};
use std::path::Path;

/// Without the byte-order mark and the white space that editors add.
pub fn read_text(path: &Path) -> io::Result<String> {
    let text = std::fs::read_to_string(path)?;
    Ok(text.trim_start_matches('\u{feff}').trim().into())
}

/// Nothing for a missing or empty file.
pub(crate) fn read_line(path: &Path) -> io::Result<Option<String>> {
    match read_text(path) {
        Ok(line) => Ok(Some(line).filter(|line| !line.is_empty())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// Replaces the file at once, with one that only its owner can read.
pub(crate) fn write_line(folder: &Path, name: &str, line: &str) -> io::Result<()> {
    let path = folder.join(name);
    if read_text(&path).is_ok_and(|old| old == line) {
        return Ok(());
    }
    // The temporary file's name would only confuse.
    let bare = |error: io::Error| io::Error::from(error.kind());
    let mut file = tempfile::NamedTempFile::new_in(folder).map_err(bare)?;
    writeln!(file, "{line}").map_err(bare)?;
    file.as_file().sync_data()?;
    file.persist(path)?;
    Ok(())
}
