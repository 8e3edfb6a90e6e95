"""Fine-tune for one epoch with the transformers Trainer. `oxl bench` times this.

Like `oxl train --recipe finetune`, it trains on four fifths of a CSV file with the paper's
settings, scores the other fifth once and saves the model. A batch is padded to its longest text.
"""

import argparse
import csv
from pathlib import Path

import torch
import transformers

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("encoder")
parser.add_argument("file", type=Path)
parser.add_argument("output_directory")
arguments = parser.parse_args()

tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.encoder)
with arguments.file.open(encoding="utf-8", newline="") as file:
    rows = [
        {**tokenizer(row["text"], truncation=True, max_length=256), "labels": int(row["label"])}
        for row in csv.DictReader(file)
    ]
validation_count = len(rows) // 5
trainer = transformers.Trainer(
    transformers.AutoModelForSequenceClassification.from_pretrained(arguments.encoder),
    transformers.TrainingArguments(
        arguments.output_directory,
        num_train_epochs=1,
        per_device_train_batch_size=16,
        per_device_eval_batch_size=16,
        learning_rate=2e-5,
        weight_decay=0.01,
        max_grad_norm=0,
        bf16=torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False),
        eval_strategy="epoch",
        save_strategy="no",
        report_to="none",
    ),
    train_dataset=rows[validation_count:],
    eval_dataset=rows[:validation_count],
    processing_class=tokenizer,
)
trainer.train()
trainer.save_model()
