//! `STRUCT`, `BUFFER` and `BUFFER_ADDRESS`.

use super::{Kind, Lexer, Parser, Result, not_compute};
use crate::layout::{Layout, Member, Number, Numeric, Rules, Scalar, Struct, Type};
use crate::script::*;
use crate::{Problem, limits};

pub fn value(lexer: &mut Lexer, scalar: Scalar) -> Result<Number> {
    if scalar.is_float() {
        lexer.number("a number")
    } else {
        lexer.whole("an integer")
    }
}

impl Parser<'_> {
    fn data_type(&mut self) -> Result<Type> {
        let name = self.lexer.peek();
        let ty = (self.find(Kind::Struct, name).map(Type::Struct))
            .or_else(|| Numeric::named(name).map(Type::Numeric))
            .or_else(|| Numeric::of_format(name).map(|texel| Type::Format(name.into(), texel)));
        if ty.is_none()
            && ["_UNORM", "_SFLOAT", "_UINT"]
                .iter()
                .any(|mode| name.contains(mode))
        {
            return not_compute(self.lexer.at(), &format!("image format {name:.60}"));
        }
        self.lexer.read(
            "a data type such as uint32, vec4<float> or mat2x3<double>[]",
            |_| ty,
        )
    }

    pub(super) fn structure(&mut self, at: Position) -> Result<()> {
        let name = self.lexer.name("a name for the structure")?;
        let stride = self.lexer.option("STRIDE")?.map(|stride| stride as usize);
        self.lexer.end_line()?;
        let (mut members, mut fields) = (Vec::new(), 0);
        while self.lexer.in_block("STRUCT", at)? {
            let ty = self.data_type()?;
            fields += ty.layout(Rules::Std430, &self.script.structs)?.fields.len();
            limits::FIELDS.check(fields as u64, at)?;
            let name = self.lexer.name("a name for the member")?;
            let mut member = Member {
                name,
                ty,
                offset: None,
                array_stride: None,
                matrix_stride: None,
            };
            while !self.lexer.at_line_end() {
                let slot = self
                    .lexer
                    .read("OFFSET, ARRAY_STRIDE or MATRIX_STRIDE", |word| match word {
                        "OFFSET" => Some(&mut member.offset),
                        "ARRAY_STRIDE" => Some(&mut member.array_stride),
                        "MATRIX_STRIDE" => Some(&mut member.matrix_stride),
                        _ => None,
                    })?;
                *slot = Some(self.lexer.integer::<u32>("a number of bytes")? as usize);
            }
            members.push(member);
        }
        let layout = |rules| {
            let layout = Layout::of_struct(&members, stride, rules, &self.script.structs)
                .map_err(|why| Problem::error(at, format!("STRUCT {name}: {why}")))?;
            limits::MEMORY
                .check(layout.size as u64, at)
                .map(|()| layout)
        };
        let layouts = [Ok(layout(Rules::Std430)?), layout(Rules::Std140)];
        self.declare(Kind::Struct, &name, at)?;
        self.script.structs.push(Struct {
            name,
            stride,
            members,
            layouts,
        });
        Ok(())
    }

    pub(super) fn buffer(&mut self, at: Position) -> Result<()> {
        let name = self.lexer.name("a name for the buffer")?;
        self.declare(Kind::Buffer, &name, at)?;
        let by_format = self.lexer.eat("FORMAT");
        if !by_format {
            self.lexer.require("DATA_TYPE")?;
        }
        let ty = self.data_type()?;
        let rules = self.lexer.maybe(Rules::named).unwrap_or(Rules::Std430);
        let layout = ty.layout(rules, &self.script.structs)?;
        let init = if !by_format {
            self.initializer(&layout, at)?
        } else if self.lexer.eat("FILE") {
            self.file()?
        } else {
            self.refuse("MIP_LEVELS SAMPLES", "")?;
            Init::Data(Vec::new())
        };
        self.script.buffers.push(Buffer {
            at,
            name,
            ty,
            rules,
            layout,
            init,
        });
        Ok(())
    }

    fn initializer(&mut self, layout: &Layout, at: Position) -> Result<Init> {
        let lexer = &mut self.lexer;
        if lexer.eat("DATA") {
            let mut values = Vec::new();
            while lexer.in_block("DATA", at)? {
                values.push(value(lexer, layout.field(values.len()).1)?);
            }
            return Ok(Init::Data(values));
        }
        let count: u64 = if lexer.eat("SIZE") {
            lexer.integer("a number of elements")?
        } else if lexer.eat("WIDTH") {
            let width: u64 = lexer.integer("a width")?;
            lexer.require("HEIGHT")?;
            width.saturating_mul(lexer.integer("a height")?)
        } else {
            return lexer.expected("DATA or SIZE");
        };
        limits::MEMORY.check(count.saturating_mul(layout.size as u64), at)?;
        let count = count as u32;
        let scalar = layout.field(0).1;
        if lexer.eat("FILL") {
            Ok(Init::Fill {
                count,
                value: value(lexer, scalar)?,
            })
        } else if lexer.peek() == "SERIES_FROM" && layout.fields.len() > 1 {
            Err(Problem::error(
                lexer.at(),
                "SERIES_FROM needs a scalar type",
            ))
        } else if lexer.eat("SERIES_FROM") {
            let from = value(lexer, scalar)?;
            lexer.require("INC_BY")?;
            Ok(Init::Series {
                count,
                from,
                step: value(lexer, scalar)?,
            })
        } else if lexer.eat("FILE") {
            self.file()
        } else {
            lexer.expected("FILL, SERIES_FROM or FILE")
        }
    }

    fn file(&mut self) -> Result<Init> {
        if self.lexer.peek().to_uppercase().ends_with("PNG") {
            return not_compute(self.lexer.at(), "a PNG image");
        }
        Ok(Init::File {
            kind: self.lexer.keyword()?,
            path: self.path()?,
        })
    }

    pub(super) fn address(&mut self, at: Position) -> Result<()> {
        let buffer = self.reference(Kind::Buffer)?;
        self.lexer.require("IDX")?;
        let index = self.lexer.integer::<u32>("a byte offset")?.into();
        self.lexer.require("OF")?;
        let target = self.reference(Kind::Buffer)?;
        let offset = self.lexer.option("OFFSET")?.unwrap_or(0).into();
        self.script.addresses.push(Address {
            at,
            buffer,
            index,
            target,
            offset,
        });
        Ok(())
    }
}
