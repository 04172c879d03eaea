//! `RUN`, `COPY`, `EXPECT` and `REPEAT`.

use super::buffer::value;
use super::{Kind, Parser, Result, not_compute};
use crate::layout::Scalar;
use crate::script::*;
use crate::{Problem, limits};

impl Parser<'_> {
    pub(super) fn single_command(&mut self) -> Result<()> {
        let command = self.command("a command such as SHADER, BUFFER, PIPELINE, RUN or EXPECT")?;
        match self.script.blocks.last_mut() {
            Some(last) if last.count == 1 => last.commands.push(command),
            _ => self.script.blocks.push(Block {
                count: 1,
                commands: vec![command],
            }),
        }
        Ok(())
    }

    pub(super) fn repeat(&mut self, at: Position) -> Result<()> {
        let count: u64 = self.lexer.integer("a number of repeats")?;
        limits::REPEAT.check(count, at)?;
        if count == 0 {
            return Err(Problem::error(at, "REPEAT needs a count above 0"));
        }
        let mut commands = Vec::new();
        while self.lexer.in_block("REPEAT", at)? {
            commands.push(self.command("RUN, COPY, EXPECT or END")?);
        }
        self.script.blocks.push(Block {
            count: count as u32,
            commands,
        });
        Ok(())
    }

    fn command(&mut self, expected: &str) -> Result<(Position, Command)> {
        self.refuse("CLEAR CLEAR_COLOR CLEAR_DEPTH CLEAR_STENCIL", "")?;
        let at = self.lexer.at();
        let command = if self.lexer.eat("RUN") {
            let timed = self.lexer.eat("TIMED_EXECUTION");
            let pipeline = self.reference(Kind::Pipeline)?;
            let mut count = || self.lexer.integer("three workgroup counts");
            Command::Run {
                pipeline,
                workgroups: [count()?, count()?, count()?],
                timed,
            }
        } else if self.lexer.eat("COPY") {
            let from = self.reference(Kind::Buffer)?;
            self.lexer.require("TO")?;
            let to = self.reference(Kind::Buffer)?;
            if from == to {
                return Err(Problem::error(at, "COPY needs two different buffers"));
            }
            Command::Copy { from, to }
        } else if self.lexer.eat("EXPECT") {
            let buffer = self.reference(Kind::Buffer)?;
            let that = if self.lexer.eat("IDX") {
                self.values(buffer)?
            } else {
                self.comparison(buffer, at)?
            };
            Command::Expect { buffer, that }
        } else {
            return self.lexer.expected(expected);
        };
        self.lexer.end_line()?;
        Ok((at, command))
    }

    fn values(&mut self, buffer: usize) -> Result<Expectation> {
        let (lexer, layout) = (&mut self.lexer, &self.script.buffers[buffer].layout);
        let offset = lexer.integer::<u32>("a byte offset")?.into();
        let mut at = lexer.at();
        if lexer.maybe_number().is_some() {
            if lexer.peek() == "SIZE" {
                return not_compute(at, "EXPECT on pixels");
            }
            return Err(Problem::error(
                at,
                "IDX takes one byte offset, then a comparator such as EQ",
            ));
        }
        let mut tolerances = Vec::new();
        if lexer.eat("TOLERANCE") {
            let mut next = Some(lexer.number("a tolerance")?);
            while let Some(amount) = next {
                let kind = if lexer.eat("%") {
                    Tolerance::Percent
                } else {
                    Tolerance::Absolute
                };
                tolerances.push(kind(amount.as_f64()));
                next = if tolerances.len() < 4 {
                    lexer.maybe_number()
                } else {
                    None
                };
            }
            at = lexer.at();
        }
        let comparator = lexer.keyword()?;
        if !tolerances.is_empty() && comparator != Comparator::Eq {
            return Err(Problem::error(at, "TOLERANCE goes only with EQ"));
        }
        let mut values = Vec::new();
        while values.is_empty() || !lexer.at_line_end() {
            values.push(value(lexer, layout.field(values.len()).1)?);
        }
        Ok(Expectation::Values {
            offset,
            tolerances,
            comparator,
            values,
        })
    }

    fn comparison(&mut self, buffer: usize, at: Position) -> Result<Expectation> {
        let within = self
            .lexer
            .read("IDX, EQ_BUFFER or RMSE_BUFFER", |word| match word {
                "EQ_BUFFER" => Some(None),
                "RMSE_BUFFER" => Some(Some(Measure::RootMeanSquare as fn(f64) -> Measure)),
                "EQ_HISTOGRAM_EMD_BUFFER" => Some(Some(Measure::Histogram)),
                _ => None,
            })?;
        let other = self.reference(Kind::Buffer)?;
        let mut measure = Measure::Equal;
        if let Some(within) = within {
            self.lexer.require("TOLERANCE")?;
            measure = within(self.lexer.number("a tolerance")?.as_f64());
        }
        let (left, right) = (&self.script.buffers[buffer], &self.script.buffers[other]);
        if (&left.layout.fields, left.layout.size) != (&right.layout.fields, right.layout.size) {
            let message = format!("{} and {} have different data types", left.name, right.name);
            return Err(Problem::error(at, message));
        }
        let four_bytes = left
            .layout
            .fields
            .iter()
            .map(|field| field.1)
            .eq([Scalar::U8; 4]);
        if matches!(measure, Measure::Histogram(_)) && !four_bytes {
            return Err(Problem::error(
                at,
                "EQ_HISTOGRAM_EMD_BUFFER needs four 8-bit channels",
            ));
        }
        Ok(Expectation::Buffer { other, measure })
    }
}
