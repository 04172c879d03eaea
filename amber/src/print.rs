//! Writes a script as text that both our parser and upstream Amber's accept.

use crate::layout::{Number, Rules, Struct, Type};
use crate::script::*;
use std::fmt::{self, Display, Formatter, Write};

const COMMENT_WIDTH: usize = 98;
const VALUES_PER_LINE: usize = 8;

impl Display for Script {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "#!amber")?;
        for paragraph in &self.comments {
            writeln!(f)?;
            comment(f, &wrap(paragraph))?;
        }
        if !self.requirements.is_empty() || self.fence_timeout_ms.is_some() {
            writeln!(f)?;
        }
        for (_, requirement) in &self.requirements {
            match requirement {
                Requirement::Feature(name) => writeln!(f, "DEVICE_FEATURE {name}"),
                Requirement::Property(name) => writeln!(f, "DEVICE_PROPERTY {name}"),
                Requirement::DeviceExtension(name) => writeln!(f, "DEVICE_EXTENSION {name}"),
                Requirement::InstanceExtension(name) => writeln!(f, "INSTANCE_EXTENSION {name}"),
            }?;
        }
        if let Some(milliseconds) = self.fence_timeout_ms {
            writeln!(f, "SET ENGINE_DATA fence_timeout_ms {milliseconds}")?;
        }
        self.shaders.iter().try_for_each(|each| shader(f, each))?;
        self.structs
            .iter()
            .try_for_each(|each| self.structure(f, each))?;
        writeln!(f)?;
        self.buffers
            .iter()
            .try_for_each(|each| self.buffer(f, each))?;
        for &Address {
            buffer,
            index,
            target,
            offset,
            ..
        } in &self.addresses
        {
            let (buffer, target) = (self.name(buffer), self.name(target));
            writeln!(
                f,
                "BUFFER_ADDRESS {buffer} IDX {index} OF {target} OFFSET {offset}"
            )?;
        }
        self.pipelines
            .iter()
            .try_for_each(|each| self.pipeline(f, each))?;
        self.blocks.iter().try_for_each(|each| self.block(f, each))
    }
}

/// Breaks long lines between words. Lines that fit keep their spacing.
fn wrap(paragraph: &str) -> String {
    let mut text = String::new();
    for mut line in paragraph.lines() {
        while let Some((limit, _)) = line.char_indices().nth(COMMENT_WIDTH)
            && let Some(space) = line[..limit].rfind(' ').filter(|&space| space > 0)
        {
            text.extend([&line[..space], "\n"]);
            line = &line[space + 1..];
        }
        text.extend([line, "\n"]);
    }
    text
}

/// Nothing in `text` can leave the comment, or act on a terminal or an editor that shows it.
fn comment(f: &mut Formatter, text: &str) -> fmt::Result {
    for line in text.lines().map(str::trim_end) {
        f.write_str(if line.is_empty() { "#" } else { "# " })?;
        for c in line.chars() {
            let reorders = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if reorders || (c.is_control() && c != '\t') {
                write!(f, "{}", c.escape_default())?;
            } else {
                f.write_char(c)?;
            }
        }
        writeln!(f)?;
    }
    Ok(())
}

fn shader(f: &mut Formatter, shader: &Shader) -> fmt::Result {
    let Shader {
        name,
        language,
        target_env,
        ..
    } = shader;
    writeln!(f)?;
    comment(f, &shader.comment)?;
    write!(
        f,
        "SHADER compute {name} {language} TARGET_ENV {target_env}"
    )?;
    match &shader.code {
        // Upstream Amber loops forever on a blank after the last byte, even a line's end.
        Code::Text { text, .. } if *language == Language::Hex => {
            writeln!(f, "\n{}END", text.trim_end())
        }
        Code::Text { text, .. } => writeln!(f, "\n{}\nEND", text.trim_end()),
        Code::File(file) => writeln!(f, " FILE {}", path(file)),
    }
}

/// Quotes only where it must: upstream Amber takes no quotes around a buffer's file.
fn path(path: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-./".contains(c);
    if !path.is_empty() && path.chars().all(plain) {
        return path.into();
    }
    format!("\"{}\"", path.replace('\\', "\\\\").replace('"', "\\\""))
}

/// Writes each item after a space.
fn list(f: &mut Formatter, items: impl IntoIterator<Item = impl Display>) -> fmt::Result {
    items.into_iter().try_for_each(|item| write!(f, " {item}"))
}

fn option(f: &mut Formatter, keyword: &str, value: Option<usize>) -> fmt::Result {
    value.map_or(Ok(()), |value| write!(f, " {keyword} {value}"))
}

impl Display for Tolerance {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match *self {
            Self::Absolute(value) => write!(f, "{}", Number::Float(value)),
            Self::Percent(value) => write!(f, "{}%", Number::Float(value)),
        }
    }
}

impl Script {
    pub(crate) fn name(&self, buffer: usize) -> &str {
        &self.buffers[buffer].name
    }

    fn type_name(&self, ty: &Type) -> String {
        match ty {
            Type::Numeric(numeric) => numeric.to_string(),
            Type::Format(name, _) => name.clone(),
            Type::Struct(index) => self.structs[*index].name.clone(),
        }
    }

    fn structure(&self, f: &mut Formatter, structure: &Struct) -> fmt::Result {
        write!(f, "\nSTRUCT {}", structure.name)?;
        option(f, "STRIDE", structure.stride)?;
        for member in &structure.members {
            write!(f, "\n  {} {}", self.type_name(&member.ty), member.name)?;
            option(f, "OFFSET", member.offset)?;
            option(f, "ARRAY_STRIDE", member.array_stride)?;
            option(f, "MATRIX_STRIDE", member.matrix_stride)?;
        }
        writeln!(f, "\nEND")
    }

    fn buffer(&self, f: &mut Formatter, buffer: &Buffer) -> fmt::Result {
        write!(
            f,
            "BUFFER {} DATA_TYPE {}",
            buffer.name,
            self.type_name(&buffer.ty)
        )?;
        if buffer.rules != Rules::Std430 {
            write!(f, " {}", buffer.rules)?;
        }
        match &buffer.init {
            Init::Data(values) => {
                write!(f, " DATA")?;
                for line in values.chunks(VALUES_PER_LINE) {
                    write!(f, "\n ")?;
                    list(f, line)?;
                }
                writeln!(f, "\nEND")
            }
            Init::Fill { count, value } => writeln!(f, " SIZE {count} FILL {value}"),
            Init::Series { count, from, step } => {
                writeln!(f, " SIZE {count} SERIES_FROM {from} INC_BY {step}")
            }
            Init::File { kind, path: file } => writeln!(f, " SIZE 0 FILE {kind} {}", path(file)),
        }
    }

    fn pipeline(&self, f: &mut Formatter, pipeline: &Pipeline) -> fmt::Result {
        let shader = &self.shaders[pipeline.shader].name;
        write!(f, "\nPIPELINE compute {}\n  ATTACH {shader}", pipeline.name)?;
        if pipeline.entry_point != "main" {
            write!(f, " ENTRY_POINT {}", pipeline.entry_point)?;
        }
        for (id, bits) in &pipeline.constants {
            write!(f, " \\\n    SPECIALIZE {id} AS uint32 {bits}")?;
        }
        writeln!(f)?;
        if !pipeline.optimizations.is_empty() {
            write!(f, "  SHADER_OPTIMIZATION {shader}\n   ")?;
            list(f, &pipeline.optimizations)?;
            writeln!(f, "\n  END")?;
        }
        if pipeline.subgroup != Subgroup::default() {
            writeln!(f, "  SUBGROUP {shader}")?;
            if pipeline.subgroup.fully_populated {
                writeln!(f, "    FULLY_POPULATED on")?;
            }
            if pipeline.subgroup.varying_size {
                writeln!(f, "    VARYING_SIZE on")?;
            }
            match pipeline.subgroup.size {
                Some(SubgroupSize::Exactly(size)) => writeln!(f, "    REQUIRED_SIZE {size}")?,
                Some(SubgroupSize::Min) => writeln!(f, "    REQUIRED_SIZE MIN")?,
                Some(SubgroupSize::Max) => writeln!(f, "    REQUIRED_SIZE MAX")?,
                None => {}
            }
            writeln!(f, "  END")?;
        }
        pipeline
            .bindings
            .iter()
            .try_for_each(|each| self.binding(f, each))?;
        if let Some(buffer) = pipeline.push_constants {
            writeln!(f, "  BIND BUFFER {} AS push_constant", self.name(buffer))?;
        }
        writeln!(f, "END")
    }

    fn binding(&self, f: &mut Formatter, binding: &Binding) -> fmt::Result {
        let Binding {
            set,
            binding,
            descriptor,
            views,
            ..
        } = binding;
        write!(
            f,
            "  BIND BUFFER{}",
            if views.len() > 1 { "_ARRAY" } else { "" }
        )?;
        list(f, views.iter().map(|view| self.name(view.buffer)))?;
        write!(f, " AS {descriptor} DESCRIPTOR_SET {set} BINDING {binding}")?;
        if descriptor.is_dynamic() {
            write!(f, " OFFSET")?;
            list(f, views.iter().map(|view| view.dynamic_offset))?;
        }
        if views.iter().any(|view| view.offset != 0) {
            write!(f, " DESCRIPTOR_OFFSET")?;
            list(f, views.iter().map(|view| view.offset))?;
        }
        if views.iter().any(|view| view.range.is_some()) {
            write!(f, " DESCRIPTOR_RANGE")?;
            list(
                f,
                views.iter().map(|view| view.range.map_or(-1, i128::from)),
            )?;
        }
        writeln!(f)
    }

    fn block(&self, f: &mut Formatter, block: &Block) -> fmt::Result {
        writeln!(f)?;
        let repeats = block.count > 1;
        if repeats {
            writeln!(f, "REPEAT {}", block.count)?;
        }
        for (_, command) in &block.commands {
            f.write_str(if repeats { "  " } else { "" })?;
            match command {
                Command::Run {
                    pipeline,
                    workgroups: [x, y, z],
                    timed,
                } => {
                    let timed = if *timed { "TIMED_EXECUTION " } else { "" };
                    write!(
                        f,
                        "RUN {timed}{} {x} {y} {z}",
                        self.pipelines[*pipeline].name
                    )?;
                }
                Command::Copy { from, to } => {
                    write!(f, "COPY {} TO {}", self.name(*from), self.name(*to))?
                }
                Command::Expect { buffer, that } => {
                    write!(f, "EXPECT {}", self.name(*buffer))?;
                    self.expectation(f, that)?;
                }
            }
            writeln!(f)?;
        }
        f.write_str(if repeats { "END\n" } else { "" })
    }

    fn expectation(&self, f: &mut Formatter, expectation: &Expectation) -> fmt::Result {
        match expectation {
            Expectation::Values {
                offset,
                tolerances,
                comparator,
                values,
            } => {
                write!(f, " IDX {offset}")?;
                if !tolerances.is_empty() {
                    write!(f, " TOLERANCE")?;
                    list(f, tolerances)?;
                }
                write!(f, " {comparator}")?;
                list(f, values)
            }
            Expectation::Buffer { other, measure } => {
                let other = self.name(*other);
                let (keyword, tolerance) = match *measure {
                    Measure::Equal => return write!(f, " EQ_BUFFER {other}"),
                    Measure::RootMeanSquare(tolerance) => ("RMSE_BUFFER", tolerance),
                    Measure::Histogram(tolerance) => ("EQ_HISTOGRAM_EMD_BUFFER", tolerance),
                };
                write!(
                    f,
                    " {keyword} {other} TOLERANCE {}",
                    Number::Float(tolerance)
                )
            }
        }
    }
}
