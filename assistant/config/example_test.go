package config_test

import (
	"fmt"
	"log"

	"github.com/nanoagent/nanoagent/assistant/config"
)

func ExampleLoad() {
	env := map[string]string{"DEEPSEEK_API_KEY": "sk-example"}
	cfg, err := config.Load(config.Options{
		Home:   "testdata/empty",
		Model:  "deepseek/deepseek-chat",
		Getenv: func(name string) string { return env[name] },
	})
	if err != nil {
		log.Fatal(err)
	}
	models, err := cfg.Models()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(models[0], "with the key from", models[0].KeyFrom)
	// Output: deepseek-chat at https://api.deepseek.com with the key from DEEPSEEK_API_KEY
}
