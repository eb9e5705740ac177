//! Draws the speed-up of every case that has a peer: a dot for each, in a line for each kind.

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::results::Results;

const AHEAD: RGBColor = RGBColor(0, 114, 178);
const BEHIND: RGBColor = RGBColor(213, 94, 0);
const TICKS: [f64; 10] = [0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0, 200.0, 500.0];
const LINE_HEIGHT: u32 = 26;

/// The chart, as SVG.
pub fn draw(results: &Results) -> Result<String> {
    let (mut kinds, mut dots) = (Vec::new(), Vec::new());
    for row in &results.rows {
        let Some(peer_us) = row.peer_us else { continue };
        let kind = row.case.splitn(3, '/').take(2).collect::<Vec<_>>().join(" ");
        let line = kinds.iter().position(|known| *known == kind).unwrap_or_else(|| {
            kinds.push(kind);
            kinds.len() - 1
        });
        dots.push((peer_us / row.us, -(line as f64)));
    }
    let (least, most) = dots.iter().fold((TICKS[0], 2.0), |(least, most), &(speed_up, _)| {
        (least.min(speed_up / 1.2), f64::max(most, speed_up * 1.2))
    });
    let (top, bottom) = (0.6, 0.4 - kinds.len() as f64);

    let mut svg = String::new();
    {
        let size = (800, 110 + LINE_HEIGHT * kinds.len() as u32);
        let page = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        page.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&page)
            .caption(
                format!("Speed-up over cuBLAS or cuSOLVER on an {}", results.device),
                ("sans-serif", 20),
            )
            .margin(12)
            .x_label_area_size(44)
            .y_label_area_size(150)
            .build_cartesian_2d(
                (least..most)
                    .log_scale()
                    .with_key_points(TICKS.into_iter().filter(|tick| *tick <= most).collect()),
                bottom..top,
            )?;
        let font = TextStyle::from(("sans-serif", 15));
        chart
            .configure_mesh()
            .disable_y_mesh()
            .disable_y_axis()
            .label_style(font.clone())
            .x_label_formatter(&|speed_up| format!("{speed_up}×"))
            .x_desc("One dot for each case. Left of the line, the peer is faster.")
            .draw()?;
        chart.draw_series([PathElement::new([(1.0, bottom), (1.0, top)], BLACK)])?;
        for (line, kind) in kinds.iter().enumerate() {
            let (x, y) = chart.backend_coord(&(least, -(line as f64)));
            page.draw_text(kind, &font.pos(Pos::new(HPos::Right, VPos::Center)), (x - 8, y))?;
        }
        let colour = |speed_up| if speed_up < 1.0 { BEHIND } else { AHEAD };
        chart.draw_series(
            dots.iter().map(|&dot| Circle::new(dot, 5, colour(dot.0).mix(0.6).filled())),
        )?;
        page.present()?;
    }
    Ok(svg)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_case_with_a_peer_gets_a_dot_and_a_loss_stands_out() {
        let results = r#"{"device": "H100", "copy_gbps": 1, "launch_us": 1, "rows": [
            {"case": "reduce/sum/f32/9", "us": 1},
            {"case": "gemm/f64/a", "us": 2, "peer_us": 1},
            {"case": "gemm/f64/b", "us": 1, "peer_us": 900}]}"#;
        let svg = draw(&serde_json::from_str(results).unwrap()).unwrap();
        let counts =
            ["<circle", "#D55E00", "gemm f64", "reduce"].map(|part| svg.matches(part).count());
        assert_eq!(counts, [2, 1, 1, 0]);
    }
}
